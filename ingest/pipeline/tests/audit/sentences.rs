//! Tests that the sentences about an audit log claim no more than the log shows. The logs are written
//! in the script language of `log.rs`.

use backtrail_graph::Direction;
use backtrail_graph::query::{self, Target, TraceQuery, View};

use crate::Store;

/// Returns the sentences about what left the host, after a `curl` has read `a` and then run `calls`.
fn left_host(calls: &str) -> Vec<String> {
    let store = Store::from_script(&format!("5 exec curl; 5 open a < 3; 5 socket 4; {calls}"));
    let target = Target::parse(b"/w/a").unwrap();
    let trace_query =
        TraceQuery { view: View::Story, ..TraceQuery::new(Direction::Forward, target) };
    let story = query::trace(&store.graph, &trace_query).unwrap();
    assert!(story.nodes.iter().any(|node| node.attributes.remote.is_some()), "{story:#?}");
    story.narrative.unwrap().left_host.into_iter().map(|sentence| sentence.text).collect()
}

#[test]
fn only_a_logged_send_is_told_as_certain() {
    assert_eq!(
        left_host("5 connect 4 203.0.113.9:80; wait 5; 5 exit"),
        ["curl (pid 5) may have sent data to 203.0.113.9:80, after input from /w/a."]
    );
    assert_eq!(
        left_host("5 read 3; 5 connect 4 203.0.113.9:80; 5 send 4; wait 5; 5 exit"),
        ["curl (pid 5) sent data to 203.0.113.9:80, after input from /w/a."]
    );
}

#[test]
fn a_send_to_loopback_did_not_leave_the_host() {
    assert_eq!(left_host("5 read 3; 5 connect 4 127.0.0.2:80; 5 send 4; wait 5; 5 exit"), [""; 0]);
}

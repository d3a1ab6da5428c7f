//! What servers share.

use std::net::TcpListener;
use std::time::Duration;
use std::{fs, thread};

use backtrail_tests::take_message;
use serde_json::json;

use super::*;
use crate::sender::Sender;

const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/scripts/demo.btl");

#[test]
fn an_alert_that_both_servers_take_is_announced_once_and_another_goes_on_when_one_dies() {
    let (scene, listener) = (scene(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let config = format!(
        "[[webhook]]\nname = 'one'\nsecret = 'a secret of the test'\nurl = 'http://{}/'\n",
        listener.local_addr().unwrap()
    );
    fs::write(scene.path("config.toml"), config).unwrap();
    scene.run(&["import", DEMO]);
    let [first, second] =
        ["first", "second"].map(|name| server(&scene, name, &["--config", "config.toml"]));
    let alert =
        |number: usize| json!({"title": format!("Upload {number}"), "destination": "127.0.0.3"});
    thread::scope(|threads| {
        for server in [&first, &second] {
            threads.spawn(move || {
                (0..10).for_each(|number| drop(server.send("POST", "alerts", &alert(number))))
            });
        }
    });
    let title = || {
        serde_json::from_str::<Value>(&take_message(&listener, "200 OK").body).unwrap().to_string()
    };
    let taken = [(); 10].map(|()| title());
    assert!(
        (0..10).all(|number| taken.iter().any(|body| body.contains(&format!("Upload {number}"))))
    );
    assert_eq!(second.get("incidents", &[]).1["incidents"].as_array().unwrap().len(), 1);
    thread::sleep(Duration::from_secs(3));
    assert!(listener.accept().is_err(), "a message came twice");

    drop(first);
    second.send("POST", "alerts", &alert(77));
    assert!(title().contains("Upload 77"));
}

#[test]
fn a_clone_that_calls_another_server_is_found_out_and_takes_no_lease() {
    let scene = scene();
    scene.generate("host.btl", 200_000);
    let (first, second) = (server(&scene, "first", &[]), server(&scene, "second", &[]));
    let mut sender = Sender::enrol(&scene, &first, "busy", "host.btl");
    wait_until("it is told so", || {
        assert_eq!(sender.try_send(&first), 200);
        thread::sleep(Duration::from_millis(300));
        let status = sender.hello(&second, "2", &["1"]);
        assert!(matches!(status, 409 | 429));
        status == 409
    });
    assert_eq!(sender.try_send(&first), 200);
}

#[test]
fn a_question_has_another_server_store_the_hosts_that_it_needs() {
    let scene = scene();
    let contents = scene.generate("host.btl", 60_000);
    let (first, second) = (server(&scene, "first", &[]), server(&scene, "second", &[]));
    let mut senders = Vec::from_iter(
        (0..70).map(|at| Sender::enrol(&scene, &first, &format!("h{at}"), "host.btl")),
    );
    // So many that the last has long to wait for its turn.
    senders.iter_mut().for_each(|sender| sender.send(&first, 1));
    senders[69].send(&first, 9);
    let route =
        format!("trace/back?host=h69&target={}", contents["jobs"][0]["product"].as_str().unwrap());
    wait_until("its own server has it", || first.get(&route, &[]).0.starts_with("200"));
    wait_until("the other has it", || second.get(&route, &[]).0.starts_with("200"));
    let sources = connect(&scene.store_url).sources();
    assert!(sources.iter().any(|it| it.host() == "h69"));
}

#[test]
fn what_does_not_fit_a_cluster_is_refused_by_name() {
    let scene = scene();
    let _first = server(&scene, "first", &[]);
    let (url, nodes) = (&scene.store_url, given("BACKTRAIL_TEST_NODES"));
    let secure = url.replace("cassandra://", "cassandra+tls://");
    scene.run(&["import", DEMO, "--store-url", &format!("{secure}?ca={nodes}/cert.pem")]);
    scene.run(&["keygen", "-o", "other"]);
    let serve = "serve --listen 127.0.0.1:0";
    for (flags, cause) in [
        (format!("status --store-url {secure}"), "certificate"),
        (format!("status --store-url {}", url.replace(":cassandra@", ":mistaken@")), "password"),
        (format!("back /x --store-url {}", new_url()), "no such store"),
        (serve.to_owned(), "--seal-key"),
        (format!("{serve} --seal-key other"), "another --seal-key"),
        (format!("{serve} --seal-key key --database-url="), "--database-url"),
        (format!("{serve} --seal-key key --data first"), "--data"),
    ] {
        let output = scene.shell(&format!("$B {flags}"));
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && said.contains(cause) && !said.contains("mistaken"),
            "{flags}: {said}"
        );
    }
}

//! What is sent on, to a receiver on loopback.

use std::fs;
use std::net::TcpListener;

use backtrail_tests::{Message, Scene, Server, on_both_catalogs, take_message as take, wait_until};
use serde_json::{Value, json};

use crate::alerts::DEMO;

on_both_catalogs!(messages_are_signed_and_sent_until_they_are_taken_also_after_a_crash);

const SECRET: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZmdoaWprbG1u";
const SIGN: &str = "import base64, hmac, sys
mac = hmac.digest(b'0123456789abcdefghijklmn', open('signed', 'rb').read(), 'sha256')
print('v1,' + base64.b64encode(mac).decode(), end='')";

fn messages_are_signed_and_sent_until_they_are_taken_also_after_a_crash(scene: &Scene) {
    let formats = ["json", "ocsf", "slack"];
    let listeners = formats.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let mut config = "public_url = 'https://trail.example.org/'\n".to_owned();
    for (format, listener) in formats.iter().zip(&listeners) {
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/in", listener.local_addr().unwrap());
        config += &format!(
            "[[webhook]]\nname = '{format}'\nurl = '{url}'\nformat = '{format}'\nsecret = '{SECRET}'\n"
        );
    }
    fs::write(scene.path("config.toml"), config).unwrap();
    scene.run(&["import", DEMO]);
    let start =
        || Server::from_command(scene, scene.backtrail(&["serve", "--config", "config.toml"]));
    let (server, alert) = (
        start(),
        json!({"title": "<!channel> Upload", "severity": "high", "destination": "127.0.0.3"}),
    );
    let link = server.send("POST", "alerts", &alert)["link"].as_str().unwrap().to_owned();
    assert!(link.starts_with("https://trail.example.org/?target=id:"));

    let [ocsf, slack] = [1, 2].map(|at| take(&listeners[at], "200 OK").body);
    let first = take(&listeners[0], "307 Elsewhere\r\nlocation: /elsewhere");
    let second = take(&listeners[0], "503 Busy\r\nretry-after: 500");
    let outbox =
        |server: &Server| server.get("outbox", &[]).1["messages"].as_array().unwrap().clone();
    wait_until(
        "the failure is stored",
        || matches!(&outbox(&server)[..], [only] if only["attempts"] == 2),
    );
    drop(server);
    let server = start();
    let Message { headers, body, .. } = take(&listeners[0], "204 Taken");
    assert_eq!(
        (&*second.path, &first.headers["webhook-id"], &first.body),
        ("/in", &headers["webhook-id"], &body)
    );
    fs::write(
        scene.path("signed"),
        format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]),
    )
    .unwrap();
    let signature = scene.command("/usr/bin/python3").args(["-c", SIGN]).output().unwrap().stdout;
    assert_eq!(headers["webhook-signature"].as_bytes(), signature);
    wait_until("it leaves the outbox", || outbox(&server).is_empty());
    server.send("POST", "alerts", &alert);
    assert!(outbox(&server).is_empty());

    let [body, finding] = [&body, &ocsf].map(|text| text.parse::<Value>().unwrap());
    assert_eq!(json!([body["type"], body["data"]["link"]]), json!(["alert.matched", link]));
    assert!(body["data"]["story"]["words"]["left_host"].to_string().contains("127.0.0.3"));
    assert_eq!(
        json!([
            finding["class_uid"],
            finding["severity_id"],
            finding["finding_info"]["src_url"],
            finding["evidences"][0]["dst_endpoint"]["ip"]
        ]),
        json!([2004, 4, link, "127.0.0.3"])
    );
    assert!(
        slack.contains("&lt;!channel&gt;")
            && !slack.contains("<!")
            && slack.contains("|Open in Backtrail>")
    );
}

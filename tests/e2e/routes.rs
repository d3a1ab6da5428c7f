//! The routes against what they declare: their roles, their logging and their schemas.

use backtrail_tests::{Scene, Server};
use serde_json::{Value, json};

use crate::alerts::DEMO;

#[test]
fn every_operation_of_the_document_declares_who_may_use_it() {
    let document: Value = Scene::default().run(&["openapi"]).parse().unwrap();
    let mut public = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let security = operation["security"].as_array();
            if security.unwrap_or_else(|| panic!("{method} {path} declares nothing")).is_empty() {
                public.push(path.as_str());
            }
        }
    }
    public.sort_unstable();
    assert_eq!(public, ["/healthz", "/metrics", "/readyz"]);
}

#[test]
fn what_is_not_declared_is_refused_even_to_an_admin() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let status = |method, path| server.call(&server.token, method, path, None).0;
    assert_eq!(status("POST", "/owner/prune"), 404);
    assert_eq!(status("DELETE", "/api/v1/status"), 405);
    assert_eq!(status("POST", "/healthz"), 405);
    assert!(server.fetch_as("", "/api/v1/status", &["--head"]).0.starts_with("401"));
    assert!(server.fetch_as("", "/", &[]).0.starts_with("200"));
}

#[test]
fn a_sensors_imports_are_in_the_request_log() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let sensor = scene.token("shipper", "sensor");
    let log = format!("@{DEMO}");
    for (path, body) in [
        ("/api/v1/imports?host=web1&more=true", log.as_str()),
        ("/api/v1/imports/finish", ""),
        ("/api/v1/alerts", r#"{"pid": 1}"#),
    ] {
        assert!(server.fetch_as(&sensor, path, &["--data-binary", body]).0.starts_with("200"));
    }
    let log = server.get("log?name=shipper", &[]).1;
    let paths: Vec<_> = log["requests"].as_array().unwrap().iter().map(|it| &it["path"]).collect();
    assert_eq!(paths, ["/api/v1/imports/finish", "/api/v1/imports?host=web1&more=true"]);
}

/// Checks the structure of a value: references, combinations, types and required fields.
fn conforms(document: &Value, schema: &Value, value: &Value) -> bool {
    let list = |keyword: &str| schema[keyword].as_array().map_or(&[][..], Vec::as_slice);
    let fitting = |keyword| list(keyword).iter().filter(|it| conforms(document, it, value)).count();
    let has_type = |name: &Value| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(_) => name == "number" || name == "integer",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    let referred = schema["$ref"].as_str().map(|to| document.pointer(&to[1..]).unwrap());
    let mut fields = value.as_object().into_iter().flatten();
    referred.is_none_or(|referred| conforms(document, referred, value))
        && (schema["type"].is_null()
            || has_type(&schema["type"])
            || list("type").iter().any(has_type))
        && fitting("allOf") == list("allOf").len()
        && (list("anyOf").is_empty() || fitting("anyOf") > 0)
        && (list("oneOf").is_empty() || fitting("oneOf") == 1)
        && list("required").iter().all(|name| value.get(name.as_str().unwrap()).is_some())
        && fields.all(|(name, field)| conforms(document, &schema["properties"][name], field))
}

#[test]
fn prov_documents_and_receipts_fit_their_schemas() {
    let scene = Scene::default();
    scene.record_shell(&[], "echo > out");
    let server = Server::start(&scene);
    let document = server.call("", "GET", "/openapi.json", None).1;
    let assert_fits = |method: &str, route: &str, reply: &Value| {
        let responses = &document["paths"][format!("/api/v1/{route}")][method]["responses"];
        let schema = &responses["200"]["content"]["application/json"]["schema"];
        assert!(conforms(&document, schema, reply), "{route}: {reply}");
        assert!(!conforms(&document, schema, &json!({"rejected": [], "skipped": 0})), "{route}");
    };
    for (route, parameter) in
        [("trace/back", "target"), ("trace/story", "target"), ("search", "query")]
    {
        for format in ["json", "prov"] {
            let url = format!("{route}?{parameter}={}&format={format}", scene.path("out"));
            let (head, reply) = server.get(&url, &[]);
            assert_eq!(head, "200 application/json");
            assert_fits("get", route, &reply);
        }
    }
    for body in [json!([]), json!({"pid": 1}), json!([{"pid": 2}]), json!([{"pid": 3}, {"pid": 4}])]
    {
        assert_fits("post", "alerts", &server.send("POST", "alerts", &body));
    }
}

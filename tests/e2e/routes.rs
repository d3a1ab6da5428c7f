//! Tests the routes against what the OpenAPI document declares: who may use them, which requests
//! are logged, and the schemas of their responses.

use backtrail_tests::{DEMO_LOG, Fixture, Server};
use serde_json::{Value, json};

#[test]
fn every_operation_of_the_document_declares_who_may_use_it() {
    let document: Value = Fixture::default().run(&["openapi"]).parse().unwrap();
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
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    let status = |method, path| server.request(&server.token, method, path, None).status;
    // The `/owner` routes are for local commands, and must not be served on this port.
    assert_eq!(status("POST", "/owner/prune"), 404);
    assert_eq!(status("DELETE", "/api/v1/status"), 405);
    assert_eq!(status("POST", "/healthz"), 405);
    assert_eq!(server.fetch_as("", "/api/v1/status", &["--head"]).status, 401);
    assert_eq!(server.fetch_as("", "/", &[]).status, 200);
}

#[test]
fn a_sensors_imports_are_in_the_request_log() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    let sensor = fixture.create_token("shipper", "sensor");
    let log = format!("@{DEMO_LOG}");
    for (path, body) in [
        ("/api/v1/imports?host=web1&more=true", log.as_str()),
        ("/api/v1/imports/finish", ""),
        ("/api/v1/alerts", r#"{"pid": 1}"#),
    ] {
        assert_eq!(server.fetch_as(&sensor, path, &["--data-binary", body]).status, 200);
    }
    let log = server.get("log?name=shipper", &[]).body;
    let paths: Vec<_> =
        log["requests"].as_array().unwrap().iter().map(|request| &request["path"]).collect();
    assert_eq!(paths, ["/api/v1/imports/finish", "/api/v1/imports?host=web1&more=true"]);
}

/// Returns whether a value has the structure of a JSON schema. This checks only references,
/// combinations, types and required fields.
fn conforms(document: &Value, schema: &Value, value: &Value) -> bool {
    let list = |keyword: &str| schema[keyword].as_array().map_or(&[][..], Vec::as_slice);
    let count_conforming = |keyword| {
        list(keyword).iter().filter(|alternative| conforms(document, alternative, value)).count()
    };
    let has_type = |name: &Value| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(_) => name == "number" || name == "integer",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    let referred = schema["$ref"].as_str().map(|pointer| document.pointer(&pointer[1..]).unwrap());
    let mut fields = value.as_object().into_iter().flatten();
    referred.is_none_or(|referred| conforms(document, referred, value))
        && (schema["type"].is_null()
            || has_type(&schema["type"])
            || list("type").iter().any(has_type))
        && count_conforming("allOf") == list("allOf").len()
        && (list("anyOf").is_empty() || count_conforming("anyOf") > 0)
        && (list("oneOf").is_empty() || count_conforming("oneOf") == 1)
        && list("required").iter().all(|name| value.get(name.as_str().unwrap()).is_some())
        && fields.all(|(name, field)| conforms(document, &schema["properties"][name], field))
}

/// PROV is the W3C format for provenance, and a *receipt* is the reply to posted alerts.
#[test]
fn prov_documents_and_receipts_fit_their_schemas() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "echo > out");
    let server = Server::start(&fixture);
    let document = server.request("", "GET", "/openapi.json", None).body;
    let assert_fits = |method: &str, route: &str, reply: &Value| {
        let responses = &document["paths"][format!("/api/v1/{route}")][method]["responses"];
        let schema = &responses["200"]["content"]["application/json"]["schema"];
        assert!(conforms(&document, schema, reply), "{route}: {reply}");
        // The schema must not be so loose that it admits an incomplete reply.
        assert!(!conforms(&document, schema, &json!({"rejected": [], "skipped": 0})), "{route}");
    };
    for (route, parameter) in
        [("trace/back", "target"), ("trace/story", "target"), ("search", "query")]
    {
        for format in ["json", "prov"] {
            let url = format!("{route}?{parameter}={}&format={format}", fixture.path("out"));
            let response = server.get(&url, &[]);
            assert_eq!(response.status, 200);
            assert_eq!(response.content_type, "application/json");
            assert_fits("get", route, &response.body);
        }
    }
    for body in [json!([]), json!({"pid": 1}), json!([{"pid": 2}]), json!([{"pid": 3}, {"pid": 4}])]
    {
        assert_fits("post", "alerts", &server.request_ok("POST", "alerts", &body));
    }
}

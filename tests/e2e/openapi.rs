//! docs/reference/openapi.json, made from the operation table and the wire types.

use berth_proto::error::ErrorBody;
use berth_proto::events::Event;
use berth_proto::ops::*;
use berth_proto::rail::Tier;
use berth_proto::records::{PortRecord, Report};
use berth_proto::wire::{self, Envelope};
use berth_tests::assert_current;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

fn generator() -> SchemaGenerator {
    let settings = SchemaSettings::draft2020_12();
    settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator()
}

fn responses<T: JsonSchema>(schemas: &mut SchemaGenerator, media_type: &str) -> Value {
    let content = json!({media_type: {"schema": schemas.subschema_for::<T>()}});
    json!({
        "200": {"description": "Done", "content": content},
        "default": {"$ref": "#/components/responses/Error"},
    })
}

/// Values for the arguments that are required or that bear on a tier, the mildest first.
fn samples(argument: &str) -> Vec<Value> {
    match argument {
        "force" | "dryRun" => vec![json!(false), json!(true)],
        "needsPort" | "isUnreached" | "mayRegister" => vec![json!(false)],
        "id" => vec![json!(1)],
        "which" => vec![json!("here")],
        "extra" | "project" | "command" | "name" => vec![json!("NAME")],
        "owner" => vec![json!("session"), json!("human")],
        "tier" => ["open", "console", "own-repository", "human-only"].map(Value::from).into(),
        "port" => vec![json!(1), json!("default")],
        "ports" | "roles" => vec![json!([])],
        _ => Vec::new(),
    }
}

/// The tier of the least request, and each argument that changes it. Both are found by asking
/// the operation, so the file cannot disagree with the gate.
fn tiers<R: Operation>(schema: &Value) -> (Tier, Vec<Value>) {
    let tier = |body: &Value| serde_json::from_value::<R>(body.clone()).ok().map(|it| it.tier());
    let with = |body: &Value, argument: &str| -> Vec<Value> {
        let set = |value| {
            let mut body = body.clone();
            body[argument] = value;
            body
        };
        samples(argument).into_iter().map(set).collect()
    };
    let required = schema["required"].as_array().into_iter().flatten();
    let candidates = required.fold(vec![json!({})], |bodies, argument| {
        bodies.iter().flat_map(|body| with(body, argument.as_str().unwrap())).collect()
    });
    let least = candidates.iter().find(|body| tier(body).is_some());
    let least = least.unwrap_or_else(|| panic!("add samples for the arguments of {}", R::NAME));
    let usual = tier(least).unwrap();
    let mut exceptions = Vec::new();
    for argument in schema["properties"].as_object().into_iter().flat_map(Map::keys) {
        for body in with(least, argument) {
            if let Some(tier) = tier(&body).filter(|tier| *tier != usual) {
                exceptions.push(json!({"when": {argument: body[argument]}, "tier": tier}));
            }
        }
    }
    (usual, exceptions)
}

fn post<R: Operation>(schemas: &mut SchemaGenerator) -> Value {
    let mut body = R::json_schema(schemas).to_value();
    let description = body.as_object_mut().unwrap().shift_remove("description").unwrap();
    let (tier, exceptions) = tiers::<R>(&body);
    for key in Envelope::json_schema(schemas).to_value()["properties"].as_object().unwrap().keys() {
        let shared = format!("#/components/schemas/Envelope/properties/{key}");
        body["properties"][key] = json!({"$ref": shared});
    }
    let mut operation = json!({
        "operationId": R::NAME,
        "description": description,
        "x-tier": tier,
        "requestBody": {"content": {"application/json": {"schema": body}}},
        "responses": responses::<R::Reply>(schemas, "application/json"),
    });
    if !exceptions.is_empty() {
        operation["x-tier-exceptions"] = exceptions.into();
    }
    operation
}

fn get<T: JsonSchema>(schemas: &mut SchemaGenerator, id: &str, description: &str) -> Value {
    let responses = responses::<T>(schemas, "application/json");
    json!({"operationId": id, "description": description, "x-tier": Tier::Open, "responses": responses})
}

fn add_get_routes(paths: &mut Value, schemas: &mut SchemaGenerator) {
    let text = json!({"type": "string"});
    let cwd = json!({"name": "cwd", "in": "query", "schema": text});
    paths["/v1/hello"]["get"] = get::<Greeting>(schemas, "get-hello", "As `hello`.");

    let mut report = get::<Report>(schemas, "get-report", "As `report`, with a weak ETag.");
    report["parameters"] = json!([cwd, {"name": "If-None-Match", "in": "header", "schema": text}]);
    report["responses"]["200"]["headers"] = json!({"ETag": {"schema": text}});
    report["responses"]["304"] = json!({"description": "The report has not changed"});
    paths["/v1/report"]["get"] = report;

    let mut port = get::<PortRecord>(schemas, "get-port", "As `who`.");
    let number = schemas.subschema_for::<berth_proto::Port>();
    port["parameters"] =
        json!([{"name": "port", "in": "path", "required": true, "schema": number}, cwd]);
    paths["/v1/ports/{port}"]["get"] = port;

    paths["/v1/env"]["get"] = get::<Environment>(schemas, "get-env", "As `env`.");
    paths["/v1/env"]["get"]["parameters"] = json!([cwd]);

    paths["/v1/events"]["get"] = json!({
        "operationId": "get-events",
        "description": "Server-sent events. The schema is that of each `data` line.",
        "x-tier": Tier::Console,
        "responses": responses::<Event>(schemas, "text/event-stream"),
    });
}

fn document() -> Value {
    let (mut schemas, mut paths) = (generator(), json!({}));
    macro_rules! describe {
        ($($name:literal $request:ident => $reply:ty, $tier:expr;)*) => {$(
            paths[concat!("/v1/", $name)]["post"] = post::<$request>(&mut schemas);
        )*};
    }
    berth_proto::operations!(describe);
    add_get_routes(&mut paths, &mut schemas);
    schemas.subschema_for::<Envelope>();
    let error = json!({"application/json": {"schema": schemas.subschema_for::<ErrorBody>()}});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "berthd",
            "version": wire::PROTOCOL.to_string(),
            "description": "HTTP/1.1 on the Unix socket berthd.sock. See api.md.",
        },
        "paths": paths,
        "components": {
            "responses": {"Error": {"description": "Refused or failed", "content": error}},
            "schemas": schemas.take_definitions(true),
        },
    })
}

#[test]
fn the_openapi_file_is_current() {
    let text = serde_json::to_string_pretty(&document()).unwrap() + "\n";
    assert_current("docs/reference/openapi.json", &text);
}

#[test]
fn every_reference_leads_somewhere() {
    let document = document();
    for rest in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = rest.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn tiers_that_depend_on_arguments_are_spelled_out() {
    let claim = document()["paths"]["/v1/claim"]["post"].take();
    assert_eq!(claim["x-tier"], "open");
    let exceptions = json!([
        {"when": {"extra": "NAME"}, "tier": "own-repository"},
        {"when": {"force": true}, "tier": "human-only"},
    ]);
    assert_eq!(claim["x-tier-exceptions"], exceptions);
}

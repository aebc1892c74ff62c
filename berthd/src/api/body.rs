//! From a request's bytes to its arguments and envelope, within limits.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use berth_proto::limits::MESSAGE_BYTES;
use berth_proto::ops::Operation;
use berth_proto::rail::Tier;
use berth_proto::text::shorten;
use berth_proto::wire::Envelope;
use berth_proto::{Code, Error, Result};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const SMALL_BYTES: usize = 16 << 10;
/// Bounds the memory that large bodies take, without letting them hold up small ones.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);
/// Up to this much of an oversized body is read and dropped, so that its sender gets to read
/// the refusal instead of a broken pipe.
const DISCARDED_BYTES: u64 = 64 << 20;
const DISCARD_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn read<R: Operation>(body: Body) -> Result<(R, Envelope)> {
    let declared = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    let too_large = || Error::new(Code::TooLarge, "the request is larger than the 1 MiB limit");
    let receive = async {
        let (mut bytes, mut permit) = (Vec::new(), None);
        while declared <= MESSAGE_BYTES as u64 && bytes.len() <= MESSAGE_BYTES {
            let Some(chunk) = chunks.next().await else { return parse(&bytes) };
            bytes
                .extend(chunk.map_err(|cause| {
                    Error::invalid(format!("cannot read the request: {cause}"))
                })?);
            if bytes.len() > SMALL_BYTES && permit.is_none() {
                permit = LARGE_BODIES.acquire().await.ok();
            }
        }
        Err(too_large())
    };
    let received = tokio::time::timeout(SEND_TIMEOUT, receive).await;
    let received = received
        .map_err(|_| Error::new(Code::Timeout, "the request's body did not arrive in 10 s"))?;
    if declared <= DISCARDED_BYTES
        && received.as_ref().is_err_and(|error| error.code == Code::TooLarge)
    {
        let _ = tokio::time::timeout(DISCARD_TIMEOUT, async {
            while let Some(Ok(_)) = chunks.next().await {}
        })
        .await;
    }
    received
}

fn parse<R: Operation>(bytes: &[u8]) -> Result<(R, Envelope)> {
    let bytes = if bytes.trim_ascii().is_empty() { b"{}" } else { bytes };
    let mut arguments: Map<String, Value> = serde_json::from_slice(bytes)
        .map_err(|cause| invalid("the body must be a JSON object", &cause))?;
    let cwd = take(&mut arguments, "cwd")?;
    let request_id = take(&mut arguments, "requestId")?;
    let evidence = take(&mut arguments, "evidence");
    let request: R =
        serde_json::from_value(arguments.into()).map_err(|cause| invalid(R::NAME, &cause))?;
    // Bad evidence for something human-only is the gate's to refuse, and to audit.
    let evidence =
        if request.tier() == Tier::HumanOnly { evidence.unwrap_or(None) } else { evidence? };
    Ok((request, Envelope { cwd, evidence, request_id }))
}

fn take<T: DeserializeOwned>(body: &mut Map<String, Value>, key: &str) -> Result<Option<T>> {
    serde_json::from_value(body.shift_remove(key).unwrap_or_default())
        .map_err(|cause| invalid(key, &cause))
}

fn invalid(what: &str, cause: &serde_json::Error) -> Error {
    Error::invalid(format!("{what}: {}", shorten(&cause.to_string(), 300)))
}

#[cfg(test)]
mod tests {
    use berth_proto::ops::Claim;

    use super::*;

    #[test]
    fn no_argument_names_another_session() {
        let error = parse::<Claim>(br#"{"dynamic":1,"session":"other"}"#).unwrap_err();
        assert!(error.message.contains("unknown field `session`"), "{error}");
    }
}

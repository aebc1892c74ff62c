//! Reading the daemon's event stream.

use berth_proto::Result;
use berth_proto::events::Event;
use berth_proto::ops::Hello;
use reqwest::Response;

use super::Daemon;

pub struct Events {
    response: Response,
    unread: Vec<u8>,
}

impl Daemon {
    /// Subscribes to changes. The first event is always a `resync`.
    pub async fn events(&self) -> Result<Events> {
        self.call(&Hello {}).await?;
        let opened = self.transport.stream("events", self.patience).await;
        let response = opened.map_err(|failure| failure.explain(&self.paths))??;
        Ok(Events { response, unread: Vec::new() })
    }
}

impl Events {
    /// The next event, or `None` once the daemon has gone. Cancelling this future loses no event.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                if let Some(Ok(event)) = line.strip_prefix(b"data:").map(serde_json::from_slice) {
                    return Some(event);
                }
            }
            self.unread.extend(self.response.chunk().await.ok()??);
        }
    }
}

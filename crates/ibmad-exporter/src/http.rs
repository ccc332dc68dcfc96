//! Serves the latest sweep at /metrics. The server has a thread of its own, and never touches the
//! fabric.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{ACCEPT_ENCODING, ALLOW, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::metrics::Snapshot;

/// One more client closes the oldest connection, so idle clients cannot lock Prometheus out.
/// The limit also keeps descriptors below 1024, from where ibsim's preload takes them for its own.
const MAX_CONNECTIONS: usize = 64;
/// A connection keeps the sweep that it is reading in memory, so it may not last for ever.
const MAX_CONNECTION_TIME: Duration = Duration::from_secs(60);
const MAX_REQUEST_HEAD: usize = 16 << 10;

/// One sweep, as the clients get it.
struct Page {
    snapshot: Arc<Snapshot>,
    /// The first client that accepts gzip fills this, so that many clients cost no more than one.
    compressed: OnceLock<Bytes>,
}

impl Page {
    fn compressed(&self) -> Bytes {
        let compress = || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            self.snapshot
                .write_to(&mut encoder)
                .and_then(|()| encoder.finish())
                .expect("writing to memory cannot fail")
        };
        self.compressed.get_or_init(|| compress().into()).clone()
    }
}

#[derive(Clone, Default)]
pub struct Server {
    latest: Arc<Mutex<Option<Arc<Page>>>>,
}

impl Server {
    /// Also returns the address that was bound, which tells the port if `address` has port 0.
    pub fn start(address: SocketAddr) -> io::Result<(Server, SocketAddr)> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address))?;
        let bound = listener.local_addr()?;
        let server = Server::default();
        let accepting = server.clone().accept(listener);
        std::thread::Builder::new()
            .name("http".into())
            .spawn(move || runtime.block_on(accepting))?;
        Ok((server, bound))
    }

    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        *self.latest.lock().unwrap() =
            Some(Arc::new(Page { snapshot, compressed: OnceLock::new() }));
    }

    async fn accept(self, listener: TcpListener) {
        let mut connections = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The process may be out of descriptors. Trying again at once would spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() == MAX_CONNECTIONS {
                let oldest = connections.pop_front().expect("the list is full");
                oldest.abort();
                // Its socket is closed only once the task has ended.
                let _ = oldest.await;
            }
            connections.push_back(tokio::spawn(self.clone().serve(stream)));
        }
    }

    async fn serve(self, stream: TcpStream) {
        let service = service_fn(|request| std::future::ready(self.answer(&request)));
        let mut settings = http1::Builder::new();
        let connection = settings.keep_alive(false).max_buf_size(MAX_REQUEST_HEAD);
        // A client that fails or is too slow harms only itself, and logging it would let it fill
        // the log.
        let _ = tokio::time::timeout(
            MAX_CONNECTION_TIME,
            connection.serve_connection(TokioIo::new(stream), service),
        )
        .await;
    }

    fn answer(&self, request: &Request<Incoming>) -> hyper::http::Result<Response<Chunks>> {
        let plain = |status| {
            Response::builder().status(status).header(CONTENT_TYPE, "text/plain; charset=utf-8")
        };
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return plain(StatusCode::METHOD_NOT_ALLOWED)
                .header(ALLOW, "GET, HEAD")
                .body(Chunks::one("Use GET.\n"));
        }
        if request.uri().path() != "/metrics" {
            let status =
                if request.uri().path() == "/" { StatusCode::OK } else { StatusCode::NOT_FOUND };
            return plain(status)
                .body(Chunks::one("This is ibmad-exporter. Its metrics are at /metrics.\n"));
        }
        let Some(page) = self.latest.lock().unwrap().clone() else {
            return plain(StatusCode::SERVICE_UNAVAILABLE)
                .body(Chunks::one("The first sweep has not ended yet.\n"));
        };
        let response = Response::builder()
            .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
            .header(VARY, "Accept-Encoding");
        if request
            .headers()
            .get_all(ACCEPT_ENCODING)
            .iter()
            .any(|list| list.to_str().is_ok_and(accepts_gzip))
        {
            response.header(CONTENT_ENCODING, "gzip").body(Chunks::one(page.compressed()))
        } else {
            response.body(Chunks(Box::new(page.snapshot.chunks().map(Bytes::from))))
        }
    }
}

/// RFC 9110, section 12.5.3: a coding with the weight `q=0` is not acceptable.
fn accepts_gzip(list: &str) -> bool {
    list.to_ascii_lowercase().split(',').any(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        parts.next() == Some("gzip")
            && !parts.any(|part| part.strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0)))
    })
}

/// A response body that is made only as fast as the client reads it.
struct Chunks(Box<dyn Iterator<Item = Bytes> + Send>);

impl Chunks {
    fn one(bytes: impl Into<Bytes>) -> Chunks {
        Chunks(Box::new(std::iter::once(bytes.into())))
    }
}

impl Body for Chunks {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(|bytes| Ok(Frame::data(bytes))))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gzip_is_used_only_where_it_is_accepted() {
        for (list, expected) in [
            ("gzip", true),
            ("br, GZip ;q=0.5", true),
            ("gzip; q=0.0, br", false),
            ("identity", false),
            ("", false),
        ] {
            assert_eq!(super::accepts_gzip(list), expected, "{list}");
        }
    }
}

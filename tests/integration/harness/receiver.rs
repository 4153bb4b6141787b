//! An HTTP server on loopback that stands in for a chat service, a webhook or a proxy.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;

use super::{eventually_some, runtime};

/// The secret part of every receiver's URL.
pub const URL_TOKEN: &str = "T0KEN-in-the-url";

#[derive(Clone, Debug)]
pub struct Post {
    /// A path, or the whole URL when sent to a proxy.
    pub target: String,
    pub content_type: String,
    pub text: String,
}

impl Post {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.content_type, "application/json");
        serde_json::from_str(&self.text).unwrap()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Status(u16),
    RedirectTo(String),
    /// Keeps the request waiting until the answer is changed.
    Stall,
}

pub struct Receiver {
    port: u16,
    /// Bound but not listening, so that connections are refused and nothing else takes the port.
    closed: Option<TcpSocket>,
    posts: Arc<Mutex<Vec<Post>>>,
    answer: watch::Sender<Answer>,
}

impl Receiver {
    /// Answers 200 until told otherwise.
    pub fn new() -> Self {
        let mut receiver = Self::dead();
        receiver.revive();
        receiver
    }

    /// Refuses connections until [`Self::revive`].
    pub fn dead() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            port: socket.local_addr().unwrap().port(),
            closed: Some(socket),
            posts: Arc::default(),
            answer: watch::Sender::new(Answer::Status(200)),
        }
    }

    pub fn revive(&mut self) {
        let _inside = runtime().enter();
        let listener = self.closed.take().unwrap().listen(128).unwrap();
        tokio::spawn(serve(listener, self.posts.clone(), self.answer.subscribe()));
    }

    pub fn answer(&self, answer: Answer) {
        self.answer.send_replace(answer);
    }

    /// `127.0.0.1:<port>`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("http://{}/hooks/{URL_TOKEN}", self.address())
    }

    /// Every request so far that holds `text`, whatever it was answered.
    pub fn posts_with(&self, text: &str) -> Vec<Post> {
        let mut posts = self.posts.lock().unwrap().clone();
        posts.retain(|post| post.text.contains(text));
        posts
    }

    /// Waits for request number `count` among those that hold `text`.
    #[track_caller]
    pub fn await_post(&self, count: usize, text: &str) -> Post {
        let what = format!("post number {count} with {text:?}");
        eventually_some(&what, || self.posts_with(text).get(count - 1).cloned())
    }
}

async fn serve(
    listener: TcpListener,
    posts: Arc<Mutex<Vec<Post>>>,
    answer: watch::Receiver<Answer>,
) {
    while let Ok((stream, _)) = listener.accept().await {
        let (posts, answer) = (posts.clone(), answer.clone());
        let service = hyper::service::service_fn(move |request| {
            respond(request, posts.clone(), answer.clone())
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    request: http::Request<Incoming>,
    posts: Arc<Mutex<Vec<Post>>>,
    mut answers: watch::Receiver<Answer>,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap_or_default().to_bytes();
    let content_type = head.headers.get("content-type");
    // Chosen first: a test that sees the post may change the answer for the next one.
    let mut answer = answers.borrow_and_update().clone();
    posts.lock().unwrap().push(Post {
        target: head.uri.to_string(),
        content_type: content_type.map_or("", |it| it.to_str().unwrap()).into(),
        text: String::from_utf8_lossy(&body).into(),
    });
    while answer == Answer::Stall && answers.changed().await.is_ok() {
        answer = answers.borrow_and_update().clone();
    }
    let response = http::Response::builder();
    let response = match answer {
        Answer::Status(status) => response.status(status),
        Answer::RedirectTo(url) => response.status(307).header("location", url),
        Answer::Stall => response.status(503),
    };
    // As real services do, the reply quotes the URL.
    Ok(response.body(head.uri.to_string().into()).unwrap())
}

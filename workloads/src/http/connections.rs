//! Kept-alive connections to the server, opened as they are needed.

use std::cell::RefCell;
use std::error::Error;
use std::net::SocketAddr;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

/// Further requests wait for a connection, and that counts in their latency.
const MOST: usize = 1000;

type Connection = SendRequest<Full<Bytes>>;
type Fault = Box<dyn Error>;

pub struct Connections {
    addresses: Vec<SocketAddr>,
    request: Request<Full<Bytes>>,
    idle: RefCell<Vec<Connection>>,
    permits: Semaphore,
}

pub enum Failure {
    Status(StatusCode),
    Broken(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Status(status) => write!(f, "status {status}"),
            Self::Broken(cause) => f.write_str(cause),
        }
    }
}

impl Connections {
    pub fn new(addresses: Vec<SocketAddr>, request: Request<Full<Bytes>>, clients: usize) -> Self {
        Self { addresses, request, idle: RefCell::default(), permits: Semaphore::new(MOST.max(clients)) }
    }

    async fn open(&self) -> Result<Connection, Fault> {
        let stream = TcpStream::connect(&self.addresses[..]).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::task::spawn_local(driver);
        Ok(connection)
    }

    /// A server may close an idle connection at any moment. A request that it may have seen all the same is
    /// sent again only if its method allows that, as other clients do. `None` leaves it to a new connection.
    async fn send_on_kept(&self) -> Result<Option<(Connection, Response<Incoming>)>, Fault> {
        loop {
            let Some(mut connection) = self.idle.borrow_mut().pop() else { return Ok(None) };
            if connection.ready().await.is_err() {
                continue;
            }
            match connection.try_send_request(self.request.clone()).await {
                Ok(response) => return Ok(Some((connection, response))),
                Err(unsent) if unsent.message().is_some() => {}
                Err(_) if self.request.method().is_idempotent() => return Ok(None),
                Err(lost) => return Err(lost.into_error().into()),
            }
        }
    }

    async fn send_on_new(&self) -> Result<(Connection, Response<Incoming>), Fault> {
        let mut connection = self.open().await?;
        connection.ready().await?;
        let response = connection.send_request(self.request.clone()).await?;
        Ok((connection, response))
    }

    async fn exchange(&self) -> Result<StatusCode, Fault> {
        let _permit = self.permits.acquire().await?;
        let (connection, response) = match self.send_on_kept().await? {
            Some(answered) => answered,
            None => self.send_on_new().await?,
        };
        let (status, mut body) = (response.status(), response.into_body());
        while body.frame().await.transpose()?.is_some() {}
        self.idle.borrow_mut().push(connection);
        Ok(status)
    }

    /// Sends the request and reads the whole answer. A redirection counts as one, and is not followed.
    pub async fn ask(&self) -> Result<(), Failure> {
        match self.exchange().await {
            Ok(status) if status.is_success() || status.is_redirection() => Ok(()),
            Ok(status) => Err(Failure::Status(status)),
            Err(error) => Err(Failure::Broken(error.to_string())),
        }
    }
}

//! Accepting connections, and answering each one's requests.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::{Fields, Grounded, Interface};
use piqt_core::say;
use rmpv::Value as Pack;
use socket2::{SockRef, TcpKeepalive};
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

use crate::handshake;
use crate::message::{self, array, map};

const MAX_CONNECTIONS: usize = 256;
const MAX_MESSAGE_MB: usize = 32;
/// A client that reads nothing for this long is dropped.
const WRITE_LIMIT: Duration = Duration::from_secs(30);
/// The key of a request that starts an episode. openpi's own `reset()` sends nothing.
const RESET: &str = "reset";

/// A policy's reply to an observation.
pub struct Answer {
    /// Flat, in the environment's units.
    pub action: Vec<f32>,
    /// Q of that action.
    pub value: f32,
    /// What was made of the episode's command, if it had one.
    pub grounded: Option<Grounded>,
}

/// One connection's policy. It is told whether the observation starts an episode.
pub type Actor = Box<dyn FnMut(&Fields, bool) -> Result<Answer>>;

/// A policy server that is bound to its port.
pub struct Server {
    listener: TcpListener,
    api_key: Option<String>,
    /// The first message of each connection.
    metadata: Vec<u8>,
    /// openpi's actions come in chunks, here of one.
    chunk_shape: Vec<usize>,
}

impl Server {
    /// Refuses any but a loopback address without an API key.
    pub fn bind(host: &str, port: u16, api_key: Option<String>, interface: &Interface) -> Result<Self> {
        let usable = |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            api_key.as_ref().is_none_or(usable),
            "the API key must be ASCII without spaces, and not empty"
        );
        let addresses = std::net::ToSocketAddrs::to_socket_addrs(&(host, port));
        let addresses: Vec<_> = addresses.with_context(|| format!("cannot resolve --host {host}"))?.collect();
        ensure!(
            api_key.is_some() || addresses.iter().all(|address| address.ip().is_loopback()),
            "other machines can reach {host}, so the server needs a key: set PIQT_API_KEY, or pass --api-key"
        );
        let listener = TcpListener::bind(&addresses[..])
            .with_context(|| format!("cannot listen on {host}, port {port}"))?;
        let Interface { action, action_shape, .. } = interface;
        let forms = interface.space().fields.into_iter().map(|(key, form)| (key, form.to_string().into()));
        let metadata = map([
            ("server", Pack::from(concat!("piqt ", env!("CARGO_PKG_VERSION")))),
            ("observation", map(forms)),
            ("action_low", array(action_shape, &action.low)),
            ("action_high", array(action_shape, &action.high)),
            ("action_horizon", 1.into()),
            ("reset_key", RESET.into()),
        ]);
        Ok(Self {
            listener,
            api_key,
            metadata: message::encode(&metadata),
            chunk_shape: [&[1], &action_shape[..]].concat(),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Serves until the process ends. `make_actor` runs on each connection's own thread.
    pub fn run(self, make_actor: impl Fn() -> Result<Actor> + Send + Sync + 'static) -> ! {
        let shared = Arc::new((self, make_actor));
        loop {
            let Ok((stream, client)) = shared.0.listener.accept() else {
                // Out of descriptors, most likely, until a client leaves.
                std::thread::sleep(Duration::from_millis(50));
                continue;
            };
            if Arc::strong_count(&shared) > MAX_CONNECTIONS {
                handshake::respond(&stream, "503 Service Unavailable", "there are too many connections").ok();
                continue;
            }
            let shared = shared.clone();
            let converse = move || {
                if let Err(error) = shared.0.converse(stream, &shared.1) {
                    // The text may quote the client, which must not write to this terminal.
                    say!("dropped {client}: {}", format!("{error:#}").replace(char::is_control, " "));
                }
            };
            std::thread::Builder::new().spawn(converse).ok();
        }
    }

    fn converse(&self, stream: TcpStream, make_actor: impl Fn() -> Result<Actor>) -> Result<()> {
        stream.set_nodelay(true)?;
        // A robot that loses power never closes its connection.
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
        stream.set_write_timeout(Some(WRITE_LIMIT))?;
        let Some(rest) = handshake::open(&stream, self.api_key.as_deref())? else { return Ok(()) };
        let limit = Some(MAX_MESSAGE_MB << 20);
        let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
        let mut socket = WebSocket::from_partially_read(stream, rest, Role::Server, Some(config));
        let answered = make_actor().and_then(|actor| self.answer(&mut socket, actor));
        if let Err(error) = &answered {
            // openpi's client raises a text frame as an error.
            socket.send(Message::text(format!("{error:#}"))).ok();
            socket
                .close(Some(CloseFrame { code: CloseCode::Error, reason: "see the last message".into() }))
                .ok();
            // Closing with unread bytes would reset the connection, and the client would lose the message.
            socket.get_ref().set_read_timeout(Some(Duration::from_secs(1)))?;
            socket.get_ref().shutdown(std::net::Shutdown::Write)?;
            std::io::copy(
                &mut std::io::Read::take(socket.get_ref(), 8 * (MAX_MESSAGE_MB << 20) as u64),
                &mut std::io::sink(),
            )
            .ok();
        }
        answered
    }

    fn answer(&self, socket: &mut WebSocket<TcpStream>, mut actor: Actor) -> Result<()> {
        socket.send(Message::binary(self.metadata.clone()))?;
        loop {
            let request = match socket.read() {
                Ok(Message::Binary(request)) => request,
                Ok(Message::Text(_)) => bail!("a request must be binary MessagePack, not text"),
                Ok(_) => continue,
                Err(Error::Capacity(_)) => bail!("the request is over the limit of {MAX_MESSAGE_MB} MB"),
                // A robot's program often just exits.
                Err(_) => return Ok(()),
            };
            let (started, fields) = (Instant::now(), message::decode(&request)?);
            let reset =
                fields.get(RESET).map(|value| value.numbers().context("`reset` must be true or false"));
            let Answer { action, value, grounded } = actor(
                &fields,
                reset.transpose()?.is_some_and(|flags| flags.iter().any(|&flag| flag != 0.0)),
            )?;
            let timing = map([("infer_ms", Pack::from(1e3 * started.elapsed().as_secs_f64()))]);
            let mut reply = vec![
                ("actions", array(&self.chunk_shape, &action)),
                ("value", value.into()),
                ("server_timing", timing),
            ];
            if let Some(grounded) = grounded {
                let rows = grounded.rows();
                reply.push(("markers", array(rows.shape(), &rows.numbers()?)));
                reply.push(("reading", grounded.reading.into()));
            }
            socket.send(Message::binary(message::encode(&map(reply))))?;
        }
    }
}

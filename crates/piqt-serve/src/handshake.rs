//! The HTTP request that opens a connection: a health check, or a WebSocket upgrade.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use constant_time_eq::constant_time_eq;

const MAX_BYTES: usize = 16 << 10;
/// For the whole request, so that a trickle cannot hold a connection.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// From RFC 6455.
const WEBSOCKET_GUID: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

pub(crate) fn respond(mut stream: &TcpStream, status: &str, body: &str) -> Result<()> {
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}", body.len() + 1);
    Ok(stream.write_all(format!("{head}\r\nConnection: close\r\n\r\n{body}\n").as_bytes())?)
}

/// Answers the request. If the connection is now a WebSocket, returns any bytes that followed.
pub(crate) fn open(mut stream: &TcpStream, api_key: Option<&str>) -> Result<Option<Vec<u8>>> {
    let (started, mut bytes, mut filled) = (Instant::now(), vec![0; MAX_BYTES], 0);
    loop {
        stream.set_read_timeout(Some(
            TIME_LIMIT.checked_sub(started.elapsed()).context("its request took too long")?,
        ))?;
        let read = stream.read(&mut bytes[filled..]).context("its request did not come")?;
        ensure!(read > 0, "its request is cut short, or over {MAX_BYTES} bytes");
        filled += read;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) =
            request.parse(&bytes[..filled]).context("it does not speak HTTP")?
        else {
            continue;
        };
        let header = |name: &str| {
            let found = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.map(|header| String::from_utf8_lossy(header.value))
        };
        let allowed = match api_key {
            Some(key) => header("authorization")
                .is_some_and(|given| constant_time_eq(given.as_bytes(), format!("Api-Key {key}").as_bytes())),
            // Any web page can make its visitor's browser connect to loopback.
            None => header("origin").is_none_or(|origin| is_local(&origin)),
        };
        let (status, body) = match header("sec-websocket-key") {
            _ if request.path == Some("/healthz") => ("200 OK", "OK"),
            _ if !allowed => ("401 Unauthorized", "send the server's key as `Authorization: Api-Key KEY`"),
            None => ("426 Upgrade Required", "this is a WebSocket policy server; see /healthz"),
            Some(key) => {
                let digest = sha1_smol::Sha1::from(format!("{key}{WEBSOCKET_GUID}")).digest().bytes();
                let head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket";
                let accept = BASE64_STANDARD.encode(digest);
                stream.write_all(format!("{head}\r\nSec-WebSocket-Accept: {accept}\r\n\r\n").as_bytes())?;
                stream.set_read_timeout(None)?;
                return Ok(Some(bytes[length..filled].to_vec()));
            }
        };
        return respond(stream, status, body).map(|()| None);
    }
}

fn is_local(origin: &str) -> bool {
    let host = origin.split_once("://").map_or("", |(_, host)| host);
    let host = host.strip_prefix('[').map_or_else(|| host.split(':').next(), |host| host.split(']').next());
    host.is_some_and(|host| {
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}

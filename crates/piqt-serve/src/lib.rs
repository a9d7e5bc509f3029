//! A policy server that speaks openpi's WebSocket protocol. Each connection has a thread and an
//! episode of its own, so no client waits for another.

mod handshake;
mod message;
mod server;

pub use server::{Actor, Answer, Server};

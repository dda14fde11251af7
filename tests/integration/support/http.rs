//! A loopback HTTP server that takes one request on each connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

pub struct Request {
    /// The request line, then the headers.
    pub head: Vec<String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .find(|header| header.0 == name)
            .map(|header| header.1)
    }

    /// Sends the request on to another loopback port, and returns the answer as it came.
    pub fn forward(&self, port: u16) -> Vec<u8> {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut answer = Vec::new();
        let head = format!("{}\r\nconnection: close\r\n\r\n", self.head.join("\r\n"));
        stream
            .write_all(&[head.as_bytes(), &self.body].concat())
            .and_then(|()| stream.read_to_end(&mut answer))
            .ok();
        answer
    }
}

/// `headers` are whole lines.
pub fn response(status: u16, headers: &str, body: impl ToString) -> Vec<u8> {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
    .into()
}

/// Returns the port. An empty answer drops the connection.
pub fn serve(answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let answer = Arc::new(answer);
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (mut stream, answer) in listener
            .incoming()
            .flatten()
            .map(|stream| (stream, answer.clone()))
        {
            std::thread::spawn(move || {
                let mut reader = BufReader::new(&stream);
                let head = (&mut reader)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let mut request = Request {
                    head,
                    body: Vec::new(),
                };
                request.body.resize(
                    request
                        .header("content-length")
                        .map_or(0, |length| length.parse().unwrap()),
                    0,
                );
                if !request.head.is_empty() && reader.read_exact(&mut request.body).is_ok() {
                    stream.write_all(&answer(request)).ok();
                }
            });
        }
    });
    port
}

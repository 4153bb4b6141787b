//! A forward proxy on loopback that speaks both CONNECT and SOCKS5. Whatever host it is asked for,
//! it leads to the test API server.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::harness::{Cluster, Value, runtime};

/// The one user and password that it lets through, and the same as a URL spells them.
const LOGIN: &str = "me:hunter2@home";
const LOGIN_IN_URL: &str = "me:hunter2%40home";

pub struct Tunnel {
    pub address: SocketAddr,
    connection: Value,
    opened: Arc<Mutex<usize>>,
    _listening: JoinSet<()>,
}

impl Tunnel {
    pub fn to(cluster: &Cluster) -> Self {
        let connection = cluster.connection();
        let server = connection["server"].as_str().unwrap();
        let server: SocketAddr = server.trim_start_matches("https://").parse().unwrap();
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0"));
        let listener = listener.unwrap();
        let (address, opened) = (listener.local_addr().unwrap(), Arc::default());
        let count = Arc::clone(&opened);
        let listen = async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server, Arc::clone(&count)));
            }
        };
        let mut listening = JoinSet::new();
        listening.spawn_on(listen, runtime().handle());
        Self {
            address,
            connection,
            opened,
            _listening: listening,
        }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{LOGIN_IN_URL}@{}", self.address)
    }

    /// The `cluster` entry of a kubeconfig that names this proxy.
    pub fn connection(&self, scheme: &str) -> Value {
        let mut connection = self.connection.clone();
        connection["proxy-url"] = self.url(scheme).into();
        connection
    }

    /// How many connections it has let through.
    pub fn opened(&self) -> usize {
        *self.opened.lock().unwrap()
    }
}

type Caller = BufReader<TcpStream>;

async fn carry(
    client: TcpStream,
    server: SocketAddr,
    opened: Arc<Mutex<usize>>,
) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let mut client = BufReader::new(client);
    let is_admitted = match client.fill_buf().await?.first() {
        Some(5) => socks(&mut client).await?,
        _ => connect(&mut client).await?,
    };
    if is_admitted {
        *opened.lock().unwrap() += 1;
        let mut server = TcpStream::connect(server).await?;
        server.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    }
    Ok(())
}

async fn connect(client: &mut Caller) -> std::io::Result<bool> {
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    let is_admitted = head.contains(&BASE64_STANDARD.encode(LOGIN));
    let status = if is_admitted { "200 OK" } else { "407 Who" };
    let reply = format!("HTTP/1.1 {status}\r\n\r\n");
    client.write_all(reply.as_bytes()).await?;
    Ok(is_admitted)
}

/// RFC 1928, with the passwords of RFC 1929.
async fn socks(client: &mut Caller) -> std::io::Result<bool> {
    client.read_u8().await?;
    counted(client).await?;
    client.write_all(&[5, 2]).await?;
    client.read_u8().await?;
    let login = [counted(client).await?, counted(client).await?].join(&b':');
    let is_admitted = login == LOGIN.as_bytes();
    client.write_all(&[1, u8::from(!is_admitted)]).await?;
    match client.read_u32().await? & 0xff {
        1 => _ = client.read_u32().await?,
        _ => _ = counted(client).await?,
    }
    client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(is_admitted)
}

async fn counted(client: &mut Caller) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

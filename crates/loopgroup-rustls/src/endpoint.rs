//! The two sides' settings, from which each connection gets its stage.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use loopgroup::Stream;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};

use crate::failure::Failure;
use crate::handshake::Handshake;
use crate::stage::Tls;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A server's TLS settings. Clones share the config.
///
/// It declines TLS 1.3's early data, whatever the config allows, so the client sends those bytes
/// again after the handshake. Early data can be replayed, and a handler could not tell it apart.
#[derive(Clone, Debug)]
#[doc(alias = "SslContext")]
pub struct Acceptor {
    config: Arc<ServerConfig>,
    handshake_timeout: Duration,
}

impl Acceptor {
    /// Takes a config, or an `Arc` of one.
    pub fn new(config: impl Into<Arc<ServerConfig>>) -> Self {
        Self {
            config: config.into(),
            handshake_timeout: HANDSHAKE_TIMEOUT,
        }
    }

    /// How long a whole handshake may take, less any time in which the channel is paused or its
    /// loop held up. The default is 10 s; `Duration::MAX` means for ever.
    #[must_use]
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.handshake_timeout = timeout;
        self
    }

    /// The stage for one connection's pipeline.
    ///
    /// # Errors
    ///
    /// If rustls refuses the config.
    pub fn stage(&self) -> io::Result<Tls> {
        let mut connection = ServerConnection::new(self.config.clone()).map_err(invalid)?;
        connection.reject_early_data();
        Ok(Tls::new(connection.into(), self.handshake_timeout))
    }

    /// Puts TLS under `stream`, and waits for the handshake. The stream may have been used in the
    /// clear, as for STARTTLS; what it has not read goes to the handshake.
    ///
    /// # Errors
    ///
    /// If the handshake fails or times out. The stream is closed then.
    pub async fn accept(&self, stream: &mut Stream) -> io::Result<Handshake> {
        secure(stream, self.stage()?).await
    }
}

/// A client's TLS settings. Clones share the config.
///
/// ```
/// use loopgroup::Stream;
/// use loopgroup_rustls::Connector;
///
/// async fn dial(tls: &Connector, host: &str) -> std::io::Result<Stream> {
///     let mut stream = Stream::connect(format!("{host}:443")).await?;
///     tls.connect(host, &mut stream).await?;
///     Ok(stream)
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Connector {
    config: Arc<ClientConfig>,
    handshake_timeout: Duration,
}

impl Connector {
    /// Takes a config, or an `Arc` of one.
    pub fn new(config: impl Into<Arc<ClientConfig>>) -> Self {
        Self {
            config: config.into(),
            handshake_timeout: HANDSHAKE_TIMEOUT,
        }
    }

    /// As [`Acceptor::handshake_timeout`].
    #[must_use]
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.handshake_timeout = timeout;
        self
    }

    /// The stage for one connection's pipeline. The server's certificate must be valid for
    /// `server_name`: a DNS name, which is also sent as SNI, or an IP address.
    ///
    /// # Errors
    ///
    /// If `server_name` is neither, or rustls refuses the config.
    pub fn stage(&self, server_name: &str) -> io::Result<Tls> {
        let name = ServerName::try_from(server_name)
            .map_err(|_| invalid(format!("{server_name:?} is no DNS name or IP address")))?;
        let connection = ClientConnection::new(self.config.clone(), name.to_owned());
        let connection = connection.map_err(invalid)?;
        Ok(Tls::new(connection.into(), self.handshake_timeout))
    }

    /// Puts TLS under `stream`, and waits for the handshake, as [`Acceptor::accept`] does.
    ///
    /// # Errors
    ///
    /// As for [`stage`](Self::stage). Also if the handshake fails or times out, which closes the
    /// stream.
    pub async fn connect(&self, server_name: &str, stream: &mut Stream) -> io::Result<Handshake> {
        secure(stream, self.stage(server_name)?).await
    }
}

async fn secure(stream: &mut Stream, stage: Tls) -> io::Result<Handshake> {
    stream.add_stage(stage);
    while let Some(event) = stream.next_event().await? {
        if let Ok(handshake) = event.downcast() {
            return Ok(handshake);
        }
    }
    Err(Failure::Abandoned.into())
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, error)
}

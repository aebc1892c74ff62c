//! TLS at a copy's door, for clients that insist on it.
//!
//! It keeps nothing secret, since both ends are this user's processes on this machine. It is here
//! so that a client finds at the copy what it finds at the original.

use std::io;
use std::net::{IpAddr, TcpStream};
use std::sync::{Arc, LazyLock};

use socket2::Socket;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{LOGIN_TIME, wire};

/// Gives nothing on a processor that the library does not support.
pub fn ciphers() -> Option<Arc<CryptoProvider>> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if graviola::util::is_cpu_supported() {
        return Some(Arc::new(rustls_graviola::default_provider()));
    }
    None
}

/// Shakes hands with a client, and returns a socket that speaks for it in the clear.
pub fn accept(client: &Socket, config: Arc<ServerConfig>) -> io::Result<Socket> {
    in_the_clear(client, |stream| TlsAcceptor::from(config).accept(stream))
}

/// Asks the original for TLS. If it agrees, returns a socket that speaks to it in the clear.
pub fn connect(server: &Socket) -> io::Result<Option<Socket>> {
    let ip: Option<IpAddr> = server.peer_addr()?.as_socket().map(|address| address.ip());
    let Some((ip, ciphers)) = ip.zip(ciphers()) else { return Ok(None) };
    if !wire::ask_for_tls(server)? {
        return Ok(None);
    }
    let config = ClientConfig::builder_with_provider(ciphers.clone());
    let config = config.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let config = config.dangerous().with_custom_certificate_verifier(Arc::new(Trusting(ciphers)));
    let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    in_the_clear(server, |stream| connector.connect(ip.into(), stream)).map(Some)
}

/// The socket to speak through, with TLS if that is wanted and the original agrees.
pub fn connect_if(is_wanted: bool, server: Socket) -> io::Result<Socket> {
    let encrypted = if is_wanted { connect(&server)? } else { None };
    Ok(encrypted.unwrap_or(server))
}

fn in_the_clear<Tls, Handshake>(
    socket: &Socket,
    shake_hands: impl FnOnce(tokio::net::TcpStream) -> Handshake,
) -> io::Result<Socket>
where
    Tls: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    Handshake: Future<Output = io::Result<Tls>>,
{
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()
    });
    let runtime = RUNTIME.as_ref().map_err(|cause| io::Error::from(cause.kind()))?;
    let stream = TcpStream::from(socket.try_clone()?);
    stream.set_nonblocking(true)?;
    runtime.block_on(async {
        let handshake = shake_hands(stream.try_into()?);
        let mut encrypted = tokio::time::timeout(LOGIN_TIME, handshake).await??;
        let (mut inner, outer) = tokio::net::UnixStream::pair()?;
        let outer = outer.into_std()?;
        outer.set_nonblocking(false)?;
        tokio::spawn(
            async move { tokio::io::copy_bidirectional(&mut encrypted, &mut inner).await },
        );
        Ok(outer.into())
    })
}

/// Takes any certificate, as libpq does by default. It is used only towards the original, on
/// loopback, just after the keeper has seen that the machine's own Postgres has that port. That
/// proves more than a certificate, which is usually self-signed, and the signature of a key that
/// nobody vouches for would add nothing. A client's own checks are made at the door.
#[derive(Debug)]
struct Trusting(Arc<CryptoProvider>);

impl ServerCertVerifier for Trusting {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}

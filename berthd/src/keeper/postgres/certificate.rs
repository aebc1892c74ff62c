//! Whether a copy speaks TLS, and which certificate it shows.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::{LOGIN_TIME, tls};
use crate::domain::data::Original;
use crate::keeper::client::Way;
use crate::keeper::{Keeper, programs};
use crate::observe::platform::Platform;

/// How long it is trusted that the original's settings have not changed.
const FRESH_FOR: Duration = Duration::from_mins(1);

type Offer = Option<Arc<ServerConfig>>;

/// The TLS that a client is offered, which is none if the original offers none.
pub fn offer(keeper: &Keeper, way: Way) -> Offer {
    static LAST: Mutex<Option<(Instant, Offer)>> = Mutex::new(None);
    let Way::Tcp(_) = way else { return None };
    let mut last = LAST.lock();
    if let Some((_, offer)) = last.as_ref().filter(|(since, _)| since.elapsed() < FRESH_FOR) {
        return offer.clone();
    }
    let original = keeper.original().ok();
    let declines = |original: &Original| {
        let (server, _) = way.dial(original.number, &[]).ok()?;
        server.set_read_timeout(Some(LOGIN_TIME / 30)).ok()?;
        Some(tls::connect(&server).ok()?.is_none())
    };
    let offer = match (original.as_ref().and_then(declines), last.take()) {
        (Some(true), _) => None,
        // A copy goes on working while the original is down.
        (None, Some((_, earlier))) => earlier,
        _ => config(original.and_then(|it| originals(keeper, &it)).or_else(self_signed)),
    };
    last.insert((Instant::now(), offer)).1.clone()
}

fn config(key: Option<CertifiedKey>) -> Offer {
    let config = ServerConfig::builder_with_provider(tls::ciphers()?);
    let config = config.with_safe_default_protocol_versions().ok()?.with_no_client_auth();
    let mut config = config.with_cert_resolver(Arc::new(SingleCertAndKey::from(key?)));
    config.alpn_protocols = vec![b"postgresql".into()];
    // Postgres sends none, and some clients do not expect them.
    config.send_tls13_tickets = 0;
    Some(Arc::new(config))
}

/// The original's own certificate, so that a client which verifies it accepts the copy too. That
/// needs its key, which this user can read if the server is this user's. It stays in memory.
fn originals(keeper: &Keeper, original: &Original) -> Option<CertifiedKey> {
    let (host, pid) = (&keeper.scanner.host, original.process.pid);
    let (cluster, arguments) = (host.directory(pid)?.path, host.arguments(pid));
    let file = |setting: &str| -> Option<PathBuf> {
        // With `-C` first, `postgres` only prints a setting.
        let mut postgres = programs::command(original.program.as_deref()?);
        postgres.args(["-C", setting]).args(arguments.get(1..)?).arg("-D").arg(&cluster);
        let said = String::from_utf8(postgres.output().ok()?.stdout).ok()?;
        Some(cluster.join(Path::new(said.trim_end())))
    };
    let chain = CertificateDer::pem_file_iter(file("ssl_cert_file")?).ok()?;
    let key = PrivateKeyDer::from_pem_file(file("ssl_key_file")?).ok()?;
    let key = tls::ciphers()?.key_provider.load_private_key(key).ok()?;
    Some(CertifiedKey::new(chain.collect::<Result<_, _>>().ok()?, key))
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn self_signed() -> Option<CertifiedKey> {
    None
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn self_signed() -> Option<CertifiedKey> {
    use graviola::hashing::Sha256;
    use graviola::signing::ecdsa::{P256, SigningKey};

    struct Key {
        private: SigningKey<P256>,
        public: [u8; 65],
    }

    impl rcgen::PublicKeyData for Key {
        fn der_bytes(&self) -> &[u8] {
            &self.public
        }

        fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
            &rcgen::PKCS_ECDSA_P256_SHA256
        }
    }

    impl rcgen::SigningKey for Key {
        fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
            let mut room = [0; 128];
            let signature = self.private.sign_asn1::<Sha256>(&[message], &mut room);
            signature.map(Vec::from).map_err(|_| rcgen::Error::RemoteKeyError)
        }
    }

    let (ciphers, private) = (tls::ciphers()?, SigningKey::<P256>::generate().ok()?);
    let key = Key { public: private.private_key.public_key_uncompressed(), private };
    let mut fields = rcgen::CertificateParams::new(["localhost".into()]).ok()?;
    fields.distinguished_name.push(rcgen::DnType::CommonName, "a worktree's copy, by berth");
    fields.serial_number = Some(1.into());
    let certificate = fields.self_signed(&key).ok()?;
    let private = Vec::from(key.private.to_pkcs8_der(&mut [0; 256]).ok()?);
    let private = ciphers.key_provider.load_private_key(private.try_into().ok()?).ok()?;
    Some(CertifiedKey::new(vec![certificate.into()], private))
}

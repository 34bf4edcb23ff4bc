//! Trust in the certificates of one file.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use waitfold_core::error::{Context, ensure};
use waitfold_core::{Result, text};

/// A development server's certificate is often its own authority, which the usual rules refuse. So a server may also
/// show one of the file's certificates itself, under any name, until that expires.
#[derive(Debug)]
struct CaFileVerifier {
    certificates: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

/// The process's one provider of cryptography. No client can be built before this is called.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler to build")]
pub fn provider() -> Arc<CryptoProvider> {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().cloned().expect("a provider was just installed")
}

pub fn trusting(pem: &[u8]) -> Result<ClientConfig> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(text::decode(pem).as_bytes()).flatten().collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    ensure(!roots.is_empty(), "", "holds no PEM certificate")?;
    let usual =
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().context(|| "cannot be used")?;
    let verifier = Arc::new(CaFileVerifier { certificates, usual });
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .context(|| "cannot be used")?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for CaFileVerifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
        match self.usual.verify_server_cert(shown, chain, name, ocsp, now) {
            // The dates are checked before all else.
            outdated @ Err(rustls::Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => outdated,
            Err(_) if self.certificates.contains(shown) => Ok(ServerCertVerified::assertion()),
            judged => judged,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        self.usual.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        self.usual.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

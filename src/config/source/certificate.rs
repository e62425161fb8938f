//! The certificates that PostgreSQL's manual has you make, and that MySQL makes by itself. They may
//! be of version 1, be their own root, or name the host only as their common name. rustls refuses
//! all three, so they are checked here.

use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, Error};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{TbsCertificate, Version};

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

/// The most authorities between a server's certificate and its root.
const MAX_INTERMEDIATES: u8 = 4;

pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &CertificateDer<'_>) -> Result<Self, Error> {
        Ok(Self(Decode::from_der(der).map_err(|_| CertificateError::BadEncoding)?))
    }

    fn body(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    pub fn is_version_1(&self) -> bool {
        self.body().version == Version::V1
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
        let der = self.body().subject_public_key_info.to_der();
        Ok(der.map_err(|_| CertificateError::BadEncoding)?.into())
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.body().validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        Ok(())
    }

    /// Whether `signature` was made of `message` with this certificate's key.
    pub fn signed(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithm: &dyn SignatureVerificationAlgorithm,
    ) -> bool {
        let key = &self.body().subject_public_key_info;
        let bits = key.subject_public_key.raw_bytes();
        is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
            && algorithm.verify_signature(bits, message, signature).is_ok()
    }

    /// Whether a chain of valid signatures leads from one of `roots` to this certificate.
    pub fn descends_from(
        &self,
        roots: &[CertificateDer<'_>],
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> bool {
        let usable = |all: &[CertificateDer<'_>]| -> Vec<Self> {
            let parsed = all.iter().filter_map(|der| Self::parse(der).ok());
            parsed.filter(|issuer| issuer.check_dates(now).is_ok()).collect()
        };
        let (roots, intermediates) = (usable(roots), usable(intermediates));
        let mut child = self;
        for below in 0..=MAX_INTERMEDIATES {
            let issued = |issuer: &Self| issuer.issued(child, algorithms);
            if roots
                .iter()
                .any(|root| (root.is_version_1() || root.may_issue(below)) && issued(root))
            {
                return true;
            }
            match intermediates.iter().find(|issuer| issuer.may_issue(below) && issued(issuer)) {
                Some(issuer) => child = issuer,
                None => break,
            }
        }
        false
    }

    /// Whether it is an authority that may have `below` others under it. One with a limit that is
    /// not checked here is refused.
    fn may_issue(&self, below: u8) -> bool {
        let body = self.body();
        let Ok(Some((_, basic))) = body.get::<BasicConstraints>() else { return false };
        let has_other_limits = body.extensions.iter().flatten().any(|extension| {
            let is_checked = [BasicConstraints::OID, KeyUsage::OID].contains(&extension.extn_id);
            extension.extn_id == NameConstraints::OID || (extension.critical && !is_checked)
        });
        let usage = body.get::<KeyUsage>();
        basic.ca
            && basic.path_len_constraint.is_none_or(|most| below <= most)
            && usage.is_ok_and(|usage| usage.is_none_or(|(_, usage)| usage.key_cert_sign()))
            && !has_other_limits
    }

    fn issued(&self, child: &Self, algorithms: Algorithms<'_>) -> bool {
        let Ok(message) = child.body().to_der() else { return false };
        child.body().issuer == self.body().subject
            && algorithms.iter().any(|algorithm| {
                is_algorithm(&child.0.signature_algorithm, &algorithm.signature_alg_id())
                    && self.signed(&message, child.0.signature.raw_bytes(), *algorithm)
            })
    }

    /// libpq's rule: the common name counts where no alternative name is of the host's kind.
    pub fn has_only_the_common_name(&self, host: &ServerName<'_>) -> bool {
        let Ok(alternatives) = self.body().get::<SubjectAltName>() else { return false };
        let is_of_its_kind = |name: &GeneralName| match host {
            ServerName::DnsName(_) => matches!(name, GeneralName::DnsName(_)),
            _ => matches!(name, GeneralName::IpAddress(_)),
        };
        if alternatives.is_some_and(|(_, names)| names.0.iter().any(is_of_its_kind)) {
            return false;
        }
        let mut attributes = self.body().subject.0.iter().flat_map(|part| part.0.iter());
        let Some(common) = attributes.find(|it| it.oid == COMMON_NAME) else { return false };
        let (common, text) = (common.value.value(), host.to_str());
        match (common.strip_prefix(b"*."), host, text.split_once('.')) {
            (Some(domain), ServerName::DnsName(_), Some((_, parent))) => {
                domain.eq_ignore_ascii_case(parent.as_bytes())
            }
            _ => common.eq_ignore_ascii_case(text.as_bytes()),
        }
    }
}

/// rustls gives an identifier without the tag and the length of its sequence.
fn is_algorithm(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| der.get(2..) == Some(contents))
}

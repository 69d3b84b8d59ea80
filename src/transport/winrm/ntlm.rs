//! NTLM, built on sspi. Nothing else names that crate. Its traces hold passwords, which is why the
//! log's subscriber lets only Volley's own records through.

use secrecy::ExposeSecret;
use sspi::{
    AuthIdentity, AuthIdentityBuffers, BufferType, ClientRequestFlags, DataRepresentation,
    EncryptionFlags, SecurityBuffer, SecurityBufferRef, Sspi, SspiImpl, Username,
};

use super::failure::Failure;
use super::logon::Account;
use super::sealing::Sealed;

const SIGNATURE_LENGTH: usize = 16;
/// The bytes in which a challenge keeps its flags.
const FLAGS: std::ops::Range<usize> = 20..24;
/// The flags for sealing, extended session security and 128-bit keys.
const STRONG_SEALING: u32 = 0x2008_0020;

/// One connection's NTLM logon, and afterwards the keys that seal its messages.
pub struct Ntlm {
    context: sspi::Ntlm,
    identity: Option<AuthIdentityBuffers>,
    seals: bool,
}

impl Ntlm {
    /// Prepares a logon. A `binding` means that there is TLS, and then nothing is sealed.
    pub fn new(account: &Account, binding: Option<&[u8]>) -> Result<Self, Failure> {
        let username = Username::parse(account.local_name()).map_err(|_| Failure::BadUser)?;
        let password = account.password.expose_secret().to_owned().into();
        let mut context = sspi::Ntlm::new();
        if let Some(binding) = binding {
            context.set_channel_bindings(binding);
        }
        let identity = Some(AuthIdentity { username, password }.into());
        Ok(Self { context, identity, seals: binding.is_none() })
    }

    pub fn negotiate(&mut self) -> Result<Vec<u8>, Failure> {
        self.step(&[])
    }

    pub fn authenticate(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Failure> {
        let answer = self.step(challenge)?;
        let flags = challenge.get(FLAGS).and_then(|it| it.try_into().ok()).map(u32::from_le_bytes);
        if self.seals && flags.is_none_or(|flags| flags & STRONG_SEALING != STRONG_SEALING) {
            return Err(Failure::BadReply("its NTLM challenge offers no strong encryption"));
        }
        Ok(answer)
    }

    fn step(&mut self, token: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut input = [SecurityBuffer::new(token.to_vec(), BufferType::Token)];
        let mut output = [SecurityBuffer::new(Vec::new(), BufferType::Token)];
        let mut call = self
            .context
            .initialize_security_context()
            .with_credentials_handle(&mut self.identity)
            .with_context_requirements(
                ClientRequestFlags::CONFIDENTIALITY | ClientRequestFlags::INTEGRITY,
            )
            .with_target_data_representation(DataRepresentation::Native)
            .with_input(&mut input)
            .with_output(&mut output);
        (self.context.initialize_security_context_impl(&mut call))
            .and_then(|mut steps| steps.resolve_to_result())
            .map_err(|_| Failure::BadReply("its NTLM challenge is not valid"))?;
        Ok(std::mem::take(&mut output[0].buffer))
    }

    pub fn seal(&mut self, mut data: Vec<u8>) -> Option<Sealed> {
        let mut signature = vec![0; SIGNATURE_LENGTH];
        let mut message =
            [SecurityBufferRef::token_buf(&mut signature), SecurityBufferRef::data_buf(&mut data)];
        self.context.encrypt_message(EncryptionFlags::empty(), &mut message).ok()?;
        Some(Sealed { signature, data })
    }

    pub fn unseal(&mut self, Sealed { mut signature, mut data }: Sealed) -> Option<Vec<u8>> {
        if signature.len() != SIGNATURE_LENGTH {
            return None;
        }
        let mut message =
            [SecurityBufferRef::token_buf(&mut signature), SecurityBufferRef::data_buf(&mut data)];
        self.context.decrypt_message(&mut message).ok()?;
        Some(data)
    }
}

//! Kerberos by MIT or Heimdal, loaded only when a target has a `realm`. The system's own library
//! reads every kind of ticket cache and all of krb5.conf, as Bolt's users expect.
//!
//! SAFETY, for every call here: each pointer is null where the interface allows it, or points to
//! a value that outlives the call; each handle came from the library and is released once.

#![expect(unsafe_code, reason = "the library is written in C")]

mod ffi;

use std::ptr::{null, null_mut};
use std::sync::Arc;

pub use ffi::{INSTALL_HINT, Library};

use super::sealing::Sealed;
use ffi::{Address, Bindings, Buffer, Handle, Iov, Oid, OidSet};

impl Library {
    /// Copies a buffer that the library has filled, and releases it.
    fn take(&self, buffer: &mut Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        let bytes = unsafe { std::slice::from_raw_parts(buffer.value, buffer.length) }.to_vec();
        unsafe { (self.gss_release_buffer)(&mut 0, buffer) };
        bytes
    }

    /// Makes a call, and returns its major status, or the library's message if that is an error.
    fn call(&self, call: impl FnOnce(&mut u32) -> u32) -> Result<u32, String> {
        let mut minor = 0;
        let major = call(&mut minor);
        if major == ffi::COMPLETE || major == ffi::CONTINUE_NEEDED {
            return Ok(major);
        }
        let (code, kind) =
            if minor == 0 { (major, ffi::MAJOR_CODE) } else { (minor, ffi::MINOR_CODE) };
        let mut text = Buffer::EMPTY;
        unsafe { (self.gss_display_status)(&mut 0, code, kind, null(), &mut 0, &mut text) };
        Err(String::from_utf8_lossy(&self.take(&mut text)).into_owned())
    }
}

/// A principal's name in the library's own form.
struct Name(&'static Library, Handle);

impl Name {
    fn new(library: &'static Library, principal: &str) -> Result<Self, String> {
        let text = Buffer::reading(principal.as_bytes());
        let kind = Oid::new(ffi::PRINCIPAL_NAME);
        let mut name = Self(library, null_mut());
        library
            .call(|minor| unsafe { (library.gss_import_name)(minor, &text, &kind, &mut name.1) })?;
        Ok(name)
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        unsafe { (self.0.gss_release_name)(&mut 0, &mut self.1) };
    }
}

/// A ticket-granting ticket, held in memory only.
pub struct Credential(&'static Library, Handle);

// SAFETY: both libraries lock a credential while they use it.
unsafe impl Send for Credential {}
unsafe impl Sync for Credential {}

impl Credential {
    /// Gets a ticket-granting ticket. This blocks while it waits for the KDC.
    pub fn with_password(
        library: &'static Library,
        principal: &str,
        password: &str,
    ) -> Result<Self, String> {
        let name = Name::new(library, principal)?;
        let password = Buffer::reading(password.as_bytes());
        let kerberos = Oid::new(ffi::KERBEROS);
        let mechanisms = OidSet { count: 1, elements: &kerberos };
        let mut credential = Self(library, null_mut());
        library.call(|minor| unsafe {
            (library.gss_acquire_cred_with_password)(
                minor,
                name.1,
                &password,
                0,
                &mechanisms,
                ffi::INITIATE,
                &mut credential.1,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(credential)
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        unsafe { (self.0.gss_release_cred)(&mut 0, &mut self.1) };
    }
}

/// The security context of one connection, which logs on and then seals its messages.
pub struct Context {
    library: &'static Library,
    handle: Handle,
    service: Name,
    /// Without a credential, the user's ticket cache is used.
    credential: Option<Arc<Credential>>,
    binding: Option<Vec<u8>>,
}

// SAFETY: a context is tied to no thread, and is only used through `&mut self`.
unsafe impl Send for Context {}

impl Context {
    /// Gets a ticket for `service`, and returns the context and its first token. This blocks while
    /// it waits for the KDC.
    pub fn begin(
        library: &'static Library,
        credential: Option<Arc<Credential>>,
        service: &str,
        binding: Option<Vec<u8>>,
    ) -> Result<(Self, Vec<u8>), String> {
        let service = Name::new(library, service)?;
        let mut context = Self { library, handle: null_mut(), service, credential, binding };
        let (_, token) = context.step(&[])?;
        Ok((context, token))
    }

    /// Checks the listener's proof that it holds the service's key.
    pub fn finish(&mut self, proof: &[u8]) -> Result<(), String> {
        match self.step(proof)? {
            (ffi::COMPLETE, _) => Ok(()),
            _ => Err("the logon is not complete".into()),
        }
    }

    fn step(&mut self, token: &[u8]) -> Result<(u32, Vec<u8>), String> {
        let library = self.library;
        let nowhere = || Address { kind: 0, address: Buffer::EMPTY };
        let bindings = self.binding.as_deref().map(|data| Bindings {
            initiator: nowhere(),
            acceptor: nowhere(),
            application_data: Buffer::reading(data),
        });
        let mut output = Buffer::EMPTY;
        let status = library.call(|minor| unsafe {
            (library.gss_init_sec_context)(
                minor,
                self.credential.as_ref().map_or(null_mut(), |credential| credential.1),
                &mut self.handle,
                self.service.1,
                &Oid::new(ffi::KERBEROS),
                ffi::PROTECTION,
                0,
                bindings.as_ref().map_or(null(), std::ptr::from_ref),
                &Buffer::reading(token),
                null_mut(),
                &mut output,
                null_mut(),
                null_mut(),
            )
        });
        let output = library.take(&mut output);
        Ok((status?, output))
    }

    /// With no buffer for a trailer, the library puts it in the header, which is Windows' form.
    pub fn seal(&mut self, mut data: Vec<u8>) -> Option<Sealed> {
        let library = self.library;
        let mut encrypted = 0;
        let mut parts = [
            Iov { kind: ffi::IOV_HEADER | ffi::IOV_ALLOCATE, buffer: Buffer::EMPTY },
            Iov { kind: ffi::IOV_DATA, buffer: Buffer::writing(&mut data) },
            Iov { kind: ffi::IOV_PADDING | ffi::IOV_ALLOCATE, buffer: Buffer::EMPTY },
        ];
        let status = library.call(|minor| unsafe {
            (library.gss_wrap_iov)(minor, self.handle, 1, 0, &mut encrypted, parts.as_mut_ptr(), 3)
        });
        let signature = library.take(&mut parts[0].buffer);
        data.extend(library.take(&mut parts[2].buffer));
        (status.is_ok() && encrypted != 0).then_some(Sealed { signature, data })
    }

    pub fn unseal(&mut self, Sealed { mut signature, mut data }: Sealed) -> Option<Vec<u8>> {
        let library = self.library;
        let mut encrypted = 0;
        let mut parts = [
            Iov { kind: ffi::IOV_HEADER, buffer: Buffer::writing(&mut signature) },
            Iov { kind: ffi::IOV_DATA, buffer: Buffer::writing(&mut data) },
        ];
        let status = library.call(|minor| unsafe {
            (library.gss_unwrap_iov)(
                minor,
                self.handle,
                &mut encrypted,
                &mut 0,
                parts.as_mut_ptr(),
                2,
            )
        });
        data.truncate(parts[1].buffer.length);
        (status == Ok(ffi::COMPLETE) && encrypted != 0).then_some(data)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            unsafe { (self.library.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}

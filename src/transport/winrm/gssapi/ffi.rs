//! The part of the GSS-API's C interface (RFC 2744, and extensions that MIT and Heimdal share) that
//! is used, and where each system keeps the library.
//!
//! On Intel Macs, Apple's library and MIT's both pack these structures to two bytes.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

pub const COMPLETE: u32 = 0;
pub const CONTINUE_NEEDED: u32 = 1;
pub const INITIATE: c_int = 1;
/// Mutual authentication, replay and sequence detection, confidentiality and integrity.
pub const PROTECTION: u32 = 2 | 4 | 8 | 16 | 32;
pub const MAJOR_CODE: c_int = 1;
pub const MINOR_CODE: c_int = 2;
pub const IOV_DATA: u32 = 1;
pub const IOV_HEADER: u32 = 2;
pub const IOV_PADDING: u32 = 9;
pub const IOV_ALLOCATE: u32 = 0x10000;
/// 1.2.840.113554.1.2.2
pub const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// 1.2.840.113554.1.2.2.1
pub const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

/// The libraries to try. The first that loads and has every function is used. The system's own
/// comes first, since that is the one which reads the tickets of its `kinit`.
const FILES: &[&str] = if cfg!(target_os = "macos") {
    // These are whole paths, because macOS looks for a bare name in the working folder too.
    &[
        "/System/Library/Frameworks/GSS.framework/GSS",
        "/opt/homebrew/opt/krb5/lib/libgssapi_krb5.dylib",
        "/usr/local/opt/krb5/lib/libgssapi_krb5.dylib",
        "/opt/local/lib/libgssapi_krb5.dylib",
    ]
} else if cfg!(target_os = "freebsd") {
    // MIT's in the base system of FreeBSD 15, and then the packages krb5 and heimdal.
    &["libgssapi_krb5.so.122", "libgssapi_krb5.so.2", "libgssapi.so.3"]
} else {
    &["libgssapi_krb5.so.2", "libgssapi.so.3"]
};

pub const INSTALL_HINT: &str = if cfg!(target_os = "macos") {
    "install MIT Kerberos: `brew install krb5`"
} else if cfg!(target_os = "freebsd") {
    "install MIT Kerberos: `pkg install krb5`"
} else {
    "install MIT Kerberos's library: libgssapi-krb5-2, or krb5-libs"
};

/// Apple's library has the functions that seal in place only under this prefix.
const APPLE_PREFIX: &str = "__ApplePrivate_";

/// An opaque name, credential or context that belongs to the library.
pub type Handle = *mut c_void;

/// The C interface's `gss_buffer_desc`, which is a length and a pointer.
#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
pub struct Buffer {
    pub length: usize,
    pub value: *mut u8,
}

impl Buffer {
    pub const EMPTY: Self = Self { length: 0, value: null_mut() };

    /// Makes a buffer for an argument that the library only reads.
    pub fn reading(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr().cast_mut() }
    }

    pub fn writing(bytes: &mut [u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_mut_ptr() }
    }
}

/// The C interface's `gss_OID_desc`, which identifies a mechanism or a type of name.
#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
pub struct Oid {
    length: u32,
    elements: *const u8,
}

impl Oid {
    pub fn new(encoded: &'static [u8]) -> Self {
        Self { length: encoded.len() as u32, elements: encoded.as_ptr() }
    }
}

/// The C interface's `gss_OID_set_desc`, which is a list of mechanisms.
#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
pub struct OidSet {
    pub count: usize,
    pub elements: *const Oid,
}

/// One end's address within `Bindings`. Volley leaves both empty.
#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
pub struct Address {
    pub kind: u32,
    pub address: Buffer,
}

/// The C interface's `gss_channel_bindings_struct`, which ties a logon to a TLS certificate.
#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
pub struct Bindings {
    pub initiator: Address,
    pub acceptor: Address,
    pub application_data: Buffer,
}

/// The C interface's `gss_iov_buffer_desc`, which is one part of a message that is sealed in place.
#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
pub struct Iov {
    pub kind: u32,
    pub buffer: Buffer,
}

/// Declares `Library` and its loader. Every function returns a major status, and puts a minor one
/// where its first argument points.
macro_rules! library {
    ($($name:ident($($argument:ty),+);)+) => {
        /// The loaded library, as pointers to its functions.
        pub struct Library {
            $(pub $name: unsafe extern "C" fn(*mut u32, $($argument),+) -> u32,)+
            _loaded: libloading::Library,
        }

        fn load(file: &str) -> Result<Library, libloading::Error> {
            // SAFETY: the library's start-up code has no preconditions, and each type below is
            // that of the function in its headers. The pointers live no longer than `_loaded`.
            unsafe {
                let loaded = libloading::Library::new(file)?;
                Ok(Library {
                    $($name: *loaded
                        .get(stringify!($name))
                        .or_else(|_| loaded.get(format!("{APPLE_PREFIX}{}", stringify!($name))))?,)+
                    _loaded: loaded,
                })
            }
        }
    };
}

library! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_release_name(*mut Handle);
    gss_acquire_cred_with_password(
        Handle, *const Buffer, u32, *const OidSet, c_int, *mut Handle, *mut Handle, *mut u32
    );
    gss_release_cred(*mut Handle);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, *const Bindings, *const Buffer,
        *mut Handle, *mut Buffer, *mut u32, *mut u32
    );
    gss_delete_sec_context(*mut Handle, *mut Buffer);
    gss_wrap_iov(Handle, c_int, u32, *mut c_int, *mut Iov, c_int);
    gss_unwrap_iov(Handle, *mut c_int, *mut u32, *mut Iov, c_int);
    gss_release_buffer(*mut Buffer);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
}

impl Library {
    pub fn get() -> Result<&'static Self, String> {
        static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
        let library = LIBRARY.get_or_init(|| FILES.iter().find_map(|file| load(file).ok()));
        library.as_ref().ok_or_else(|| format!("cannot load {}", FILES.join(" or ")))
    }
}

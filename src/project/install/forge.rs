//! A client for version 3 of the Forge's API, which lists a module's releases and serves their
//! archives.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use md5::Md5;
use semver::Version;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::http::{HttpClient, display_url};
use super::requirement::{ForgeName, Requirement};
use super::{MAX_ARCHIVE, fetch_error};
use crate::model::{Json, Result};
use crate::project::Metadata;

const MAX_DOCUMENT: usize = 32 << 20;
/// The most pages of releases that are read. Each has up to 100, which is the most that the API
/// returns.
const MAX_PAGES: usize = 100;
/// The query that leaves out the fields which make up most of a response, and are of no use here.
const EXCLUDED: &str = "exclude_fields=readme,changelog,license,reference,tasks,plans";

/// One version of a module on the Forge.
pub struct Release {
    pub version: Version,
    /// The release's dependencies, or the reason why they cannot be read.
    pub requirements: Result<Vec<Requirement>, String>,
    /// Whether its author has withdrawn the release. It can still be downloaded.
    pub is_deleted: bool,
    /// Whether its author has given up the whole module.
    pub is_deprecated: bool,
    pub file: ArchiveInfo,
}

/// The address and the checksums of a release's archive.
#[derive(Default, Deserialize)]
pub struct ArchiveInfo {
    file_uri: Option<String>,
    file_sha256: Option<String>,
    file_md5: Option<String>,
}

/// A release as the API returns it.
#[derive(Deserialize)]
struct ReleaseEntry {
    version: Option<String>,
    #[serde(default)]
    metadata: Json,
    deleted_at: Option<String>,
    #[serde(default)]
    module: Json,
    #[serde(flatten)]
    file: ArchiveInfo,
}

/// One page of the API's list of releases.
#[derive(Deserialize)]
struct ReleasePage {
    results: Vec<ReleaseEntry>,
    #[serde(default)]
    pagination: Json,
}

impl ReleaseEntry {
    /// Converts the entry, or returns `None` if it has no semantic version. Some of the oldest
    /// releases have none, and cannot be asked for.
    fn into_release(self) -> Option<Rc<Release>> {
        let metadata = Metadata(self.metadata);
        let version = Version::parse(self.version.as_deref().or(metadata.text("version"))?).ok()?;
        let requirements = Requirement::all_in(&metadata);
        let is_deleted = self.deleted_at.is_some();
        let is_deprecated = self.module["deprecated_at"].is_string();
        Some(Rc::new(Release { version, requirements, is_deleted, is_deprecated, file: self.file }))
    }
}

/// A client for one Forge, which caches the lists of releases.
pub struct Forge {
    http: HttpClient,
    /// The releases of each module that has been listed, by its slug.
    known: RefCell<HashMap<String, Vec<Rc<Release>>>>,
}

impl Forge {
    pub fn new(http: HttpClient) -> Self {
        Self { http, known: RefCell::default() }
    }

    /// Returns all of a module's releases, including deleted ones. A module that the Forge does not
    /// have has none.
    pub async fn releases(&self, name: &ForgeName) -> Result<Vec<Rc<Release>>> {
        let slug = name.slug();
        if let Some(known) = self.known.borrow().get(&slug) {
            return Ok(known.clone());
        }
        let mut link = format!("/v3/releases?module={slug}&limit=100&show_deleted=true&{EXCLUDED}");
        let mut releases = Vec::new();
        for number in 0..MAX_PAGES {
            let page = match self.document::<ReleasePage>(&link).await? {
                Some(page) => page,
                None if number == 0 => return Ok(releases),
                None => break,
            };
            releases.extend(page.results.into_iter().filter_map(ReleaseEntry::into_release));
            let Some(next) = page.pagination["next"].as_str().filter(|it| !it.is_empty()) else {
                self.known.borrow_mut().insert(slug, releases.clone());
                return Ok(releases);
            };
            link = next.to_owned();
        }
        let msg = format!("the Forge's list of the releases of {name} does not come to an end");
        Err(fetch_error(msg, "try again later"))
    }

    /// Returns one release, and fails if the Forge does not have it.
    pub async fn release(&self, name: &ForgeName, version: &Version) -> Result<Rc<Release>> {
        let slug = name.slug();
        let is_it = |release: &Rc<Release>| release.version == *version;
        let known =
            self.known.borrow().get(&slug).and_then(|it| it.iter().find(|it| is_it(it)).cloned());
        if let Some(release) = known {
            return Ok(release);
        }
        let entry = self.document(&format!("/v3/releases/{slug}-{version}?{EXCLUDED}")).await?;
        entry.and_then(ReleaseEntry::into_release).filter(is_it).ok_or_else(|| {
            let hint =
                "correct the Puppetfile, or have `volley module install --force` choose again";
            fetch_error("the Forge has no such release", hint)
        })
    }

    /// Downloads a release's archive and verifies its checksum. Returns the archive and its
    /// SHA-256.
    pub async fn download(&self, release: &Release) -> Result<(Vec<u8>, String)> {
        let ArchiveInfo { file_uri, file_sha256, file_md5 } = &release.file;
        let given = |text: &Option<String>| text.clone().filter(|it| !it.is_empty());
        let lacks =
            |what| fetch_error(format!("the Forge has no {what} for it"), "choose another version");
        let sha256 = given(file_sha256);
        let md5 = given(file_md5);
        let expected = sha256.as_ref().or(md5.as_ref()).ok_or_else(|| lacks("checksum"))?;
        let url = self.http.locate(file_uri.as_deref().ok_or_else(|| lacks("archive"))?)?;
        let archive = self.http.get(url, MAX_ARCHIVE).await?.ok_or_else(|| lacks("archive"))?;
        let digest = hex::encode(Sha256::digest(&archive));
        let found =
            if sha256.is_some() { digest.clone() } else { hex::encode(Md5::digest(&archive)) };
        if !found.eq_ignore_ascii_case(expected) {
            let msg = format!("the archive's checksum is {found}, but the Forge says {expected}");
            return Err(fetch_error(
                msg,
                "try again; if it stays so, suspect the proxy or the mirror",
            ));
        }
        Ok((archive, digest))
    }

    /// Gets a JSON document, or returns `None` if the Forge does not have it.
    async fn document<T: DeserializeOwned>(&self, link: &str) -> Result<Option<T>> {
        let url = self.http.locate(link)?;
        let Some(bytes) = self.http.get(url.clone(), MAX_DOCUMENT).await? else { return Ok(None) };
        serde_json::from_slice(&bytes).map(Some).map_err(|_| {
            let hint = "`baseurl`, under `forge` in `module-install`, is the address of the API, \
                        without /v3; a proxy's login page has this effect too";
            fetch_error(format!("{} does not answer as a Forge does", display_url(&url)), hint)
        })
    }
}

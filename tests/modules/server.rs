//! A Forge on loopback, which also serves any file and acts as a proxy for itself.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::support::Project;

/// Fewer than any client asks for, so that lists have several pages.
const PAGE: usize = 2;

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub releases: Vec<Value>,
    /// By path.
    pub answers: HashMap<String, Answer>,
    /// The `Authorization` that every request needs.
    pub key: Option<String>,
    /// The line and the headers of each.
    pub requests: Vec<String>,
    waiting: Vec<TcpStream>,
}

#[derive(Clone)]
pub enum Answer {
    File(Vec<u8>),
    /// A status, and headers that each end in a line end.
    Status(u16, String),
    /// Only the first time, and then this other one.
    Once(u16, Box<Answer>),
    Raw(&'static str),
    Never,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n");
                shared.lock().unwrap().serve(request, stream);
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The requests since this was last asked.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state().requests)
    }

    /// A folder whose user has this as the Forge. Should that be overlooked, a request for any
    /// other would end here too.
    pub fn folder(&self) -> Project {
        let project = Project::empty().env("https_proxy", &self.url);
        let defaults = format!("module-install: {{forge: {{baseurl: '{}'}}}}", self.url);
        project.write("../home/.puppetlabs/etc/bolt/bolt-defaults.yaml", defaults);
        project
    }

    pub fn project(&self, modules: &str) -> Project {
        let project = self.folder();
        list(&project, modules);
        project
    }

    /// Its task prints its name and version. `needs` are names, each followed by its range.
    pub fn publish(&self, name: &str, version: &str, needs: &[&str]) -> &Self {
        let metadata = metadata(name, version, needs);
        let task = format!("echo this is {name} {version}");
        let archive = archive(&[
            (EntryType::Regular, "top/metadata.json", &metadata.to_string()),
            (EntryType::Regular, "top/tasks/init.sh", &task),
        ]);
        self.publish_archive(metadata, archive)
    }

    pub fn publish_archive(&self, metadata: Value, archive: Vec<u8>) -> &Self {
        let (name, version) = (metadata["name"].as_str().unwrap(), &metadata["version"]);
        let slug = format!("{name}-{}", version.as_str().unwrap());
        let file = format!("/v3/files/{slug}.tar.gz");
        let mut state = self.state();
        state.releases.retain(|it| it["slug"] != slug);
        state.releases.push(json!({
            "slug": slug, "module": {"slug": name}, "version": version, "metadata": metadata,
            "file_uri": file, "deleted_at": null,
            "file_sha256": hex::encode(Sha256::digest(&archive)),
            "file_md5": hex::encode(md5::Md5::digest(&archive)),
        }));
        state.answers.insert(file, Answer::File(archive));
        self
    }

    pub fn edit(&self, slug: &str, key: &str, value: Value) {
        self.state().releases.iter_mut().find(|it| it["slug"] == slug).unwrap()[key] = value;
    }

    /// Gives the answer that this replaces.
    pub fn answer(&self, path: &str, answer: Answer) -> Option<Answer> {
        self.state().answers.insert(path.into(), answer)
    }
}

impl State {
    fn serve(&mut self, request: String, mut stream: TcpStream) {
        let target = request.split(' ').nth(1).unwrap_or_default();
        let target =
            target.strip_prefix("http://").map_or(target, |it| &it[it.find('/').unwrap()..]);
        let target = target.strip_prefix("/mirror").unwrap_or(target);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut answer = match self.answers.get(path) {
            _ if self.key.as_ref().is_some_and(|key| !request.contains(key)) => {
                Answer::Status(401, "WWW-Authenticate: Basic realm=\"test\"\r\n".into())
            }
            Some(answer) => answer.clone(),
            None => match self.document(path, query) {
                Some(document) => Answer::File(document.to_string().into()),
                None => Answer::Status(404, String::new()),
            },
        };
        if let Answer::Once(status, later) = answer {
            self.answers.insert(path.into(), *later);
            answer = Answer::Status(status, "Retry-After: 0\r\n".into());
        }
        let kind = if path.starts_with("/v3/re") || path.starts_with("/v3/mo") {
            "json"
        } else {
            "octet-stream"
        };
        self.requests.push(request);
        let (status, headers, body) = match answer {
            Answer::File(body) => (200, format!("Content-Type: application/{kind}\r\n"), body),
            Answer::Status(status, headers) => (status, headers, Vec::new()),
            Answer::Raw(text) => return drop(stream.write_all(text.as_bytes())),
            Answer::Never | Answer::Once(..) => return self.waiting.push(stream),
        };
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n"
        );
        let _ = stream.write_all(&[head.into_bytes(), body].concat());
    }

    fn document(&self, path: &str, query: &str) -> Option<Value> {
        if let Some(slug) = path.strip_prefix("/v3/releases/") {
            return self.releases.iter().find(|it| it["slug"] == slug).cloned();
        }
        if let Some(slug) = path.strip_prefix("/v3/modules/") {
            return Some(json!({"slug": slug, "deprecated_at": null}));
        }
        let value = |key: &str| query.rsplit('&').find_map(|it| it.strip_prefix(key));
        let module = value("module=").filter(|_| path == "/v3/releases")?;
        let offset = value("offset=").map_or(0, |it| it.parse().unwrap());
        let shown = |it: &&Value| it["deleted_at"].is_null() || value("show_deleted=").is_some();
        let all = Vec::from_iter(
            self.releases
                .iter()
                .filter(shown)
                .filter(|it| it["module"]["slug"] == module.to_lowercase()),
        );
        let next =
            (offset + PAGE < all.len()).then(|| format!("{path}?{query}&offset={}", offset + PAGE));
        let results = Vec::from_iter(all.iter().skip(offset).take(PAGE));
        Some(json!({"pagination": {"next": next, "total": all.len()}, "results": results}))
    }
}

pub fn list<'a>(project: &'a Project, modules: &str) -> &'a Project {
    project.write("bolt-project.yaml", format!("name: demo\nmodules: {modules}\n"))
}

pub fn metadata(name: &str, version: &str, needs: &[&str]) -> Value {
    let needs = needs.iter().map(|need| {
        let (name, range) = need.split_once(' ').unwrap();
        json!({"name": name, "version_requirement": range})
    });
    json!({"name": name.replace('/', "-"), "version": version, "dependencies": Vec::from_iter(needs)})
}

/// Each with its content, or its link's target. No name is checked.
pub fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, content) in entries {
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (target, content) = if is_link { (*content, "") } else { ("", *content) };
        let mut header = header(*kind, name, content.len() as u64);
        header.set_link_name_literal(target).unwrap();
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    gzip(&builder.into_inner().unwrap())
}

pub fn header(kind: EntryType, name: &str, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(if name.ends_with(".sh") { 0o4777 } else { 0o644 });
    header.set_size(size);
    header.set_cksum();
    header
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

//! Finds a model's files in the Hugging Face cache, and downloads those that it lacks.
//!
//! The folders and the variables are those of `huggingface_hub`, so both share one cache.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use serde::Deserialize;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{Certificate, TlsConfig};

use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file::{self, Writer, folder_of, present};

const ENDPOINT: &str = "https://huggingface.co";
const TIMEOUT_SECONDS: u64 = 30;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> PathBuf {
    let user = || env::home_dir().unwrap_or_default().join(".cache");
    let shared = || variable("XDG_CACHE_HOME").map_or_else(user, PathBuf::from).join("huggingface");
    variable("HF_HOME").map_or_else(shared, PathBuf::from)
}

/// Whether `path` is names joined by slashes, none of which leads out of a folder or a URL's path.
pub fn is_plain(path: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    path.split('/')
        .all(|name| !name.is_empty() && !name.starts_with('.') && name.bytes().all(is_allowed))
}

#[allow(deprecated, reason = "the provider with post-quantum algorithms is a large C library")]
fn agent() -> ureq::Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .root_certs(roots.into())
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    let timeout = Some(Duration::from_secs(seconds.unwrap_or(TIMEOUT_SECONDS)));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_connect(timeout)
        .timeout_per_read(timeout);
    config.build().into()
}

/// The main branch of a model on the hub, as it was when it was first cached.
pub struct Repository<'a> {
    name: &'a str,
    cache: PathBuf,
    commit: String,
    progress: &'a Progress,
}

impl<'a> Repository<'a> {
    pub fn open(name: &'a str, progress: &'a Progress) -> Result<Self> {
        let root = variable("HF_HUB_CACHE").map_or_else(|| home().join("hub"), PathBuf::from);
        let cache = root.join(format!("models--{}", name.replace('/', "--")));
        let main = cache.join("refs/main");
        let mut repository = Self { name, cache, commit: String::new(), progress };
        match present(fs::read_to_string(&main)).at(&main)? {
            Some(commit) => repository.commit = commit.trim().into(),
            None => {
                repository.commit = repository.latest_commit()?;
                save(&main, repository.commit.as_bytes())?;
            }
        }
        Ok(repository)
    }

    fn failure(&self, error: impl std::fmt::Display) -> Error {
        Error::failed(format!("the encoder {} could not be downloaded: {error}", self.name))
    }

    /// The hub's answer, unless it has no such thing.
    fn get(&self, path: &str) -> Result<Option<ureq::Body>> {
        let name = self.name;
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        if variable("HF_HUB_OFFLINE").is_some_and(is_on) {
            let message =
                format!("the encoder {name} is not in the cache, and HF_HUB_OFFLINE is set");
            return Err(Error::invalid(message));
        }
        let endpoint = variable("HF_ENDPOINT").unwrap_or(ENDPOINT.into());
        let mut request = agent().get(format!("{}/{path}", endpoint.trim_end_matches('/')));
        if let Some(token) = variable("HF_TOKEN") {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        match request.call() {
            Ok(response) => Ok(Some(response.into_body())),
            Err(ureq::Error::StatusCode(404)) => Ok(None),
            Err(ureq::Error::StatusCode(401 | 403)) => Err(self.unknown()),
            Err(error) => Err(self.failure(error)),
        }
    }

    fn unknown(&self) -> Error {
        let name = self.name;
        Error::invalid(format!(
            "the encoder {name} is neither a folder nor a public model on the Hugging Face hub; \
             a private one needs HF_TOKEN"
        ))
    }

    fn latest_commit(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let body = self.get(&format!("api/models/{}/revision/main", self.name))?;
        let revision = serde_json::from_reader(body.ok_or_else(|| self.unknown())?.into_reader());
        let Revision { sha } = revision.map_err(|error| self.failure(error))?;
        if is_plain(&sha) { Ok(sha) } else { Err(self.failure("the hub named no commit")) }
    }

    /// The folder that the cached files are in.
    pub fn snapshot(&self) -> PathBuf {
        self.cache.join("snapshots").join(&self.commit)
    }

    /// Brings a file into the [snapshot](Self::snapshot), if the model has it.
    pub fn fetch(&self, file: &str) -> Result<()> {
        let path = self.snapshot().join(file);
        let absent = self.cache.join(".no_exist").join(&self.commit).join(file);
        if path.is_file() || absent.is_file() {
            return Ok(());
        }
        let Some(body) = self.get(&format!("{}/resolve/{}/{file}", self.name, self.commit))? else {
            return save(&absent, &[]);
        };
        self.progress.note(format!("downloading {file} of {}", self.name));
        fs::create_dir_all(folder_of(&path)).at(&path)?;
        let mut writer = Writer::create(&path, true)?;
        let mut reader = body.into_reader();
        let mut buffer = vec![0; file::BUFFER];
        loop {
            self.progress.check()?;
            match std::io::Read::read(&mut reader, &mut buffer).map_err(|it| self.failure(it))? {
                0 => return writer.commit().map(drop),
                count => writer.put(&buffer[..count])?,
            }
        }
    }
}

fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(folder_of(path)).at(path)?;
    file::write_bytes(path, bytes)
}

//! Whether a credential is meant for a request. No I/O.

use hyper::header::UPGRADE;
use hyper::{Method, Request};

use crate::policy::Grant;
use crate::policy::hosts::{
    BaseUrl, CredentialRoute, ServerCredential, ServerKind, ServerUrl, Target,
};

/// The ends of the paths at which a POST only reads: npm's audits, and a fetch of a git index.
const READING_POSTS: [&str; 4] = [
    "/-/npm/v1/security/advisories/bulk",
    "/-/npm/v1/security/audits",
    "/-/npm/v1/security/audits/quick",
    "/git-upload-pack",
];

/// The headers with which some servers let a request name another method than its own.
const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

/// What matters of a request.
pub struct Wanted {
    pub target: Target,
    tls: bool,
    method: Method,
    path: String,
    only_reads: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Choice {
    Add,
    Withhold {
        why: String,
        /// What the user can allow to have it added.
        grant: Option<Grant>,
        /// The request is beneath the credential's URL.
        in_scope: bool,
    },
}

impl Wanted {
    pub fn new<B>(target: &Target, tls: bool, request: &Request<B>) -> Self {
        let (method, path, headers) = (request.method(), request.uri().path(), request.headers());
        let reading_method = match *method {
            Method::GET | Method::HEAD => true,
            Method::POST => READING_POSTS.iter().any(|end| path.ends_with(end)),
            _ => false,
        };
        let changes_method = headers.contains_key(UPGRADE)
            || METHOD_OVERRIDES.iter().any(|name| headers.contains_key(*name))
            || request.uri().query().is_some_and(|query| query.contains("_method="));
        let only_reads = reading_method && !changes_method;
        Self { target: target.clone(), tls, method: method.clone(), path: path.into(), only_reads }
    }

    /// The credentials for this server, the best fit first.
    pub fn candidates<'a>(&self, all: &'a [ServerCredential]) -> Vec<&'a ServerCredential> {
        let mut found = Vec::from_iter(all.iter().filter(|it| self.is_at(&it.base)));
        found.sort_by_key(|it| {
            (it.base.contains(&self.path), it.base.rest.len(), !it.needs_approval)
        });
        found.reverse();
        found
    }

    pub fn choose(&self, credential: &ServerCredential, grants: &[Grant]) -> Choice {
        let ServerCredential { name, base, .. } = credential;
        let route =
            |to| Grant::Credential(CredentialRoute { name: name.clone(), to: ServerUrl(to) });
        let approved = grants.iter().any(|grant| {
            matches!(grant, Grant::Credential(CredentialRoute { name: granted, to: ServerUrl(to) })
                if granted == name && self.is_at(to) && to.contains(&self.path))
        });
        let may_write = grants.iter().any(|grant| {
            matches!(grant, Grant::RegistryWrite(ServerUrl(to))
                if to.target == self.target && to.contains(&self.path))
        });
        let beneath = base.contains(&self.path);
        let (why, grant) = if self.method == Method::TRACE {
            // The answer to TRACE is the request, credential and all.
            ("TRACE gets no credential".to_owned(), None)
        } else if !approved && !beneath {
            (
                format!("your credential {name} is added only beneath {base}"),
                self.folder(base).map(route),
            )
        } else if !approved && credential.needs_approval {
            (
                format!("only the project's settings send your credential {name} there"),
                Some(route(base.clone())),
            )
        } else if credential.kind == ServerKind::Registry && !self.only_reads && !may_write {
            let url = if beneath { Some(base.clone()) } else { self.folder(base) };
            (
                format!("your credential {name} is added only to reads"),
                url.map(|url| Grant::RegistryWrite(ServerUrl(url))),
            )
        } else {
            return Choice::Add;
        };
        Choice::Withhold { why, grant, in_scope: approved || beneath }
    }

    fn is_at(&self, url: &BaseUrl) -> bool {
        url.target == self.target && url.tls == self.tls
    }

    /// The URL to offer for a request beyond `base`: its repository, or else the first folder that
    /// `base` is not in. `None` if the request's path could lead out of that.
    fn folder(&self, base: &BaseUrl) -> Option<BaseUrl> {
        let mut folders = self.path.match_indices('/').map(|(at, _)| &self.path[..at]);
        let first_apart =
            folders.find(|it| !format!("{}/", base.rest).starts_with(&format!("{it}/")));
        let repository = self.path.split_once("/info/").map(|(repository, _)| repository);
        let rest = repository.or(first_apart).unwrap_or(&self.path);
        let folder = BaseUrl { tls: self.tls, target: self.target.clone(), rest: rest.into() };
        folder.contains(&self.path).then_some(folder)
    }
}

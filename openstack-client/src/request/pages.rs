//! Reads a paged list to its end.
//!
//! A link to the next page is never followed; only its position is used. Octavia's links drop the
//! filters, and behind a proxy any service's may name another origin, where our token must not go.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    Error, ErrorKind, Result,
    error::ErrorDetails,
    transport::reply::{MAX_BODY, Reply},
};

pub(crate) const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 4 * MAX_BODY;
const MAX_RESTARTS: usize = 2;

type Position = Vec<(String, String)>;

#[derive(Deserialize)]
struct Link {
    rel: String,
    href: String,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

/// One page of a list.
#[derive(Debug, Clone)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Whether the service links to a next page, which may be empty.
    pub has_next: bool,
}

enum PageError {
    /// The item that marks the position was deleted between two pages.
    MarkerDeleted(Error),
    Failed(Error),
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) async fn read_all<T: DeserializeOwned, F: Future<Output = Result<Reply>>>(
    read_page: impl Fn(Position) -> F,
    key: &str,
) -> Result<Vec<T>> {
    let mut restarts = 0;
    loop {
        match read_once(&read_page, key).await {
            Ok(items) => return Ok(items),
            Err(PageError::Failed(error)) => return Err(error),
            Err(PageError::MarkerDeleted(_)) if restarts < MAX_RESTARTS => restarts += 1,
            Err(PageError::MarkerDeleted(error)) => {
                let problem = "the list keeps changing while it is read".into();
                return Err(
                    ErrorDetails { kind: ErrorKind::Conflict, problem, ..error.details() }.into()
                );
            }
        }
    }
}

pub(super) fn read_one<T: DeserializeOwned>(reply: &Reply, key: &str) -> Result<Page<T>> {
    let fields = reply.parse()?;
    let has_next = next_position(reply, &fields)?.is_some();
    Ok(Page { items: reply.take(&fields, key)?, has_next })
}

async fn read_once<T: DeserializeOwned, F: Future<Output = Result<Reply>>>(
    read_page: &impl Fn(Position) -> F,
    key: &str,
) -> Result<Vec<T>, PageError> {
    let mut items = Vec::new();
    let mut ids = HashSet::new();
    let mut visited = HashSet::new();
    let mut position = Position::new();
    let mut bytes = 0;
    loop {
        let reply = read_page(position.clone()).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::Invalid if !position.is_empty() => {
                PageError::MarkerDeleted(error)
            }
            _ => PageError::Failed(error),
        })?;
        let fields = reply.parse()?;
        for item in reply.take::<Vec<&RawValue>>(&fields, key)? {
            let identified = serde_json::from_str::<Identified>(item.get()).ok();
            if identified.is_none_or(|item| ids.insert(item.id)) {
                items.push(reply.decode(item)?);
            }
        }
        let Some(next) = next_position(&reply, &fields)? else { return Ok(items) };
        bytes += reply.body.len();
        if !visited.insert(next.clone()) {
            return Err(reply.malformed("the list's pages go in a circle").into());
        }
        if visited.len() >= MAX_PAGES || bytes > MAX_BYTES {
            let problem = format!("the list is over {MAX_PAGES} pages or {} MiB", MAX_BYTES >> 20);
            return Err(reply.malformed(&problem).into());
        }
        position = next;
    }
}

fn next_position(reply: &Reply, fields: &HashMap<String, &RawValue>) -> Result<Option<Position>> {
    // Cinder's `volume_types` come with `volume_type_links`.
    let links = fields.iter().find_map(|(name, links)| name.ends_with("_links").then_some(links));
    let href = match (links, fields.get("next")) {
        (Some(links), _) => (reply.decode::<Option<Vec<Link>>>(links)?.into_iter().flatten())
            .find(|link| link.rel == "next")
            .map(|link| link.href),
        // Barbican's way.
        (None, Some(next)) => reply.decode(next)?,
        (None, None) => None,
    };
    let Some(href) = href else { return Ok(None) };
    let query = href.split_once('?').map_or("", |(_, query)| query);
    let position: Position = url::form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .filter(|(key, _)| key == "marker" || key == "offset")
        .collect();
    if position.is_empty() {
        return Err(reply.malformed("the link to the next page has no marker"));
    }
    Ok(Some(position))
}

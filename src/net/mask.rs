//! Keeps a relayed key or credential out of the response: some servers quote what they were sent.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flate2::write::MultiGzDecoder;
use hyper::Response;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::{self, HeaderMap, HeaderValue};
use memchr::memmem;

use super::meter::ModelExchange;

/// A shorter key is a placeholder such as `dummy`, and may well be a word of the response.
const SHORTEST: usize = 12;

/// Overwrites secrets in a stream, keeping its length.
#[derive(Default)]
struct Mask {
    secrets: Vec<String>,
    /// The end of the last chunk, if a secret may begin there.
    pending: Vec<u8>,
}

impl Mask {
    fn overwrite(&self, bytes: &mut [u8]) {
        for secret in &self.secrets {
            let found: Vec<_> = memmem::find_iter(bytes, secret).collect();
            found.into_iter().for_each(|at| bytes[at..at + secret.len()].fill(b'*'));
        }
    }

    /// Takes the next chunk, and returns the masked bytes that can no longer be the start of a secret.
    fn feed(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut bytes = [&self.pending, chunk].concat();
        self.overwrite(&mut bytes);
        let begun = self.secrets.iter().filter_map(|secret| {
            (1..secret.len()).rfind(|length| bytes.ends_with(&secret.as_bytes()[..*length]))
        });
        self.pending = bytes.split_off(bytes.len() - begun.max().unwrap_or(0));
        bytes
    }
}

pub struct Masked {
    body: Incoming,
    /// Present if the body is decompressed on its way.
    gzip: Option<Box<MultiGzDecoder<Vec<u8>>>>,
    mask: Mask,
    /// If the body is the model's answer, the agent counts as working until it is dropped.
    pub exchange: Option<ModelExchange>,
}

/// Asks for a response that can be searched: as it is, or in gzip if the client would take that.
/// A registry's JSON is several times smaller so.
pub fn ask_for_searchable(request: &mut HeaderMap) {
    let accepted = request.get(header::ACCEPT_ENCODING).and_then(|it| it.to_str().ok());
    let gzip =
        accepted.is_some_and(|it| it.contains("gzip")) && !request.contains_key(header::RANGE);
    let encoding = HeaderValue::from_static(if gzip { "gzip" } else { "identity" });
    request.insert(header::ACCEPT_ENCODING, encoding);
}

/// `response` without `secrets` in its headers and body.
pub fn masked(mut response: Response<Incoming>, mut secrets: Vec<String>) -> Response<Masked> {
    secrets.retain(|secret| secret.len() >= SHORTEST);
    let mask = Mask { secrets, pending: Vec::new() };
    let (mut gzip, has_body) = (None, !response.body().is_end_stream());
    if !mask.secrets.is_empty() {
        let headers = response.headers_mut();
        if headers.get(header::CONTENT_ENCODING).is_some_and(|it| it == "gzip") && has_body {
            headers.remove(header::CONTENT_ENCODING);
            headers.remove(header::CONTENT_LENGTH);
            gzip = Some(Box::new(MultiGzDecoder::new(Vec::new())));
        }
        response.extensions_mut().remove::<hyper::ext::ReasonPhrase>();
        for value in response.headers_mut().values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            mask.overwrite(&mut bytes);
            *value = bytes.try_into().unwrap_or(HeaderValue::from_static(""));
        }
    }
    response.map(|body| Masked { body, gzip, mask, exchange: None })
}

impl Masked {
    /// What may be passed on after the next chunk of the body, or at its end.
    fn pass(&mut self, chunk: Option<&[u8]>) -> io::Result<Vec<u8>> {
        let mut bytes = match &mut self.gzip {
            Some(gzip) => {
                match chunk {
                    Some(chunk) => gzip.write_all(chunk).and_then(|()| gzip.flush())?,
                    None => gzip.try_finish()?,
                }
                self.mask.feed(&std::mem::take(gzip.get_mut()))
            }
            None => self.mask.feed(chunk.unwrap_or_default()),
        };
        if chunk.is_none() {
            self.gzip = None;
            bytes.append(&mut self.mask.pending);
        }
        Ok(bytes)
    }
}

impl Body for Masked {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        loop {
            let frame =
                ready!(Pin::new(&mut self.body).poll_frame(context).map_err(io::Error::other)?);
            if self.mask.secrets.is_empty() {
                return Poll::Ready(frame.map(Ok));
            }
            // Trailers end the body, and are dropped.
            let chunk = frame.and_then(|frame| frame.into_data().ok());
            let bytes = self.pass(chunk.as_deref())?;
            if !bytes.is_empty() || chunk.is_none() {
                return Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes.into()))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.gzip.is_none() && self.mask.pending.is_empty()
    }

    /// Only called before the first frame, when no bytes are pending.
    fn size_hint(&self) -> SizeHint {
        if self.gzip.is_some() { SizeHint::default() } else { self.body.size_hint() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_covered_wherever_chunks_end_and_other_text_does_not_wait() {
        let text = b"key abab-abac, not abab-abab-abac.\n";
        for size in 1..text.len() {
            let mut mask = Mask { secrets: vec!["abab-abac".into()], ..Mask::default() };
            let passed: Vec<u8> = text.chunks(size).flat_map(|chunk| mask.feed(chunk)).collect();
            assert_eq!(passed, b"key *********, not abab-*********.\n");
        }
    }
}

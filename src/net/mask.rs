//! Keeps a relayed key out of the response: some servers quote the key that they refuse.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::Response;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::HeaderValue;
use memchr::memmem;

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
    mask: Mask,
}

/// `response` without `secrets` in its headers and body.
pub fn masked(mut response: Response<Incoming>, mut secrets: Vec<String>) -> Response<Masked> {
    secrets.retain(|secret| secret.len() >= SHORTEST);
    let mask = Mask { secrets, pending: Vec::new() };
    if !mask.secrets.is_empty() {
        response.extensions_mut().remove::<hyper::ext::ReasonPhrase>();
        for value in response.headers_mut().values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            mask.overwrite(&mut bytes);
            *value = bytes.try_into().unwrap_or(HeaderValue::from_static(""));
        }
    }
    response.map(|body| Masked { body, mask })
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        loop {
            let frame = ready!(Pin::new(&mut self.body).poll_frame(context)?);
            if self.mask.secrets.is_empty() {
                return Poll::Ready(frame.map(Ok));
            }
            // Trailers end the body, and are dropped.
            let chunk = frame.and_then(|frame| frame.into_data().ok());
            let bytes = match &chunk {
                Some(chunk) => self.mask.feed(chunk),
                None => std::mem::take(&mut self.mask.pending),
            };
            if !bytes.is_empty() || chunk.is_none() {
                return Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes.into()))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.mask.pending.is_empty()
    }

    /// Only called before the first frame, when no bytes are pending.
    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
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

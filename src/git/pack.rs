//! One pack of objects and its index (gitformat-pack, index version 2). Both are read with `pread`,
//! since a sandbox could cut a mapped file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use flate2::bufread::ZlibDecoder;

use super::{Oid, number};

/// The largest object that is read.
pub const MAX_OBJECT_BYTES: u64 = 64 << 20;
/// Git's own limit.
const MAX_DELTA_DEPTH: usize = 4095;
const FAN_OUT_END: u64 = 8 + 256 * 4;

pub struct Pack {
    index: File,
    data: File,
    /// For each first byte of a name, how many names start with it or a lower one.
    fan_out: Vec<u8>,
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a git object is damaged")
}

impl Pack {
    pub fn new(index: File, data: File) -> io::Result<Self> {
        let mut header = vec![0; FAN_OUT_END as usize];
        index.read_exact_at(&mut header, 0)?;
        let fan_out = header.strip_prefix(b"\xfftOc\0\0\0\x02").ok_or_else(damaged)?.to_vec();
        Ok(Self { index, data, fan_out })
    }

    /// Where the pack has the object `id`.
    pub fn offset_of(&self, id: &Oid) -> io::Result<Option<u64>> {
        let (name, total) = (id.as_bytes(), |byte: usize| number(&self.fan_out, byte * 4));
        let first = usize::from(name[0]);
        let mut low = u64::from(first.checked_sub(1).and_then(total).unwrap_or(0));
        let mut high = u64::from(total(first).unwrap_or(0));
        let (count, len) = (u64::from(total(255).unwrap_or(0)), name.len() as u64);
        let mut found = vec![0; name.len()];
        while low < high {
            let middle = low.midpoint(high);
            self.index.read_exact_at(&mut found, FAN_OUT_END + middle * len)?;
            match found[..].cmp(name) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                // After the names come their checksums, the short offsets and the long offsets.
                std::cmp::Ordering::Equal => {
                    let offsets = FAN_OUT_END + count * (len + 4);
                    let (mut short, mut long) = ([0; 4], [0; 8]);
                    self.index.read_exact_at(&mut short, offsets + middle * 4)?;
                    let short = u64::from(u32::from_be_bytes(short));
                    let Some(place) = short.checked_sub(1 << 31) else { return Ok(Some(short)) };
                    self.index.read_exact_at(&mut long, offsets + count * 4 + place * 8)?;
                    return Ok(Some(u64::from_be_bytes(long)));
                }
            }
        }
        Ok(None)
    }

    /// The kind and content of the object at `offset`. Names have `id_len` bytes.
    pub fn read(&self, mut offset: u64, id_len: usize) -> io::Result<(&'static str, Vec<u8>)> {
        let (mut deltas, mut room) = (Vec::new(), MAX_OBJECT_BYTES);
        while deltas.len() <= MAX_DELTA_DEPTH {
            let mut input = BufReader::with_capacity(1024, ReadAt(&self.data, offset));
            let first = byte(&mut input)?;
            if first & 0x80 != 0 {
                // The rest of the size, which inflating gives anyway.
                size(&mut input)?;
            }
            offset = match first >> 4 & 7 {
                code @ 1..=4 => {
                    let kind = ["commit", "tree", "blob", "tag"][usize::from(code) - 1];
                    let base = inflate(input, room)?;
                    let apply = |base: Vec<u8>, delta: &Vec<u8>| apply_delta(&base, delta);
                    return Ok((kind, deltas.iter().rev().try_fold(base, apply)?));
                }
                6 => offset.checked_sub(distance(&mut input)?).ok_or_else(damaged)?,
                7 => {
                    let mut name = vec![0; id_len];
                    input.read_exact(&mut name)?;
                    let base = Oid::from_bytes(&name).ok_or_else(damaged)?;
                    self.offset_of(&base)?.ok_or_else(damaged)?
                }
                _ => break,
            };
            let delta = inflate(input, room)?;
            room -= delta.len() as u64;
            deltas.push(delta);
        }
        Err(damaged())
    }
}

struct ReadAt<'a>(&'a File, u64);

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
    }
}

pub fn inflate(input: impl BufRead, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    ZlibDecoder::new(input).take(limit + 1).read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "a git object is too large"));
    }
    Ok(content)
}

fn byte(input: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map(|()| byte[0])
}

/// A number in groups of seven bits, the lowest first.
fn size(input: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = byte(input)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(damaged())
}

/// A number in groups of seven bits, the highest first, where each group but the last counts one more.
pub fn distance(input: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = byte(input)?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(value);
        }
        value += 1;
    }
    Err(damaged())
}

fn apply_delta(base: &[u8], mut delta: &[u8]) -> io::Result<Vec<u8>> {
    let (_, length) = (size(&mut delta)?, size(&mut delta)?.min(MAX_OBJECT_BYTES));
    let mut content = Vec::new();
    while let Ok(command) = byte(&mut delta) {
        let piece = if command & 0x80 == 0 {
            delta.split_off(..usize::from(command))
        } else {
            // The command's low bits say which of four bytes of offset and three of count follow.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| command & 1 << bit != 0) {
                fields[bit] = byte(&mut delta)?;
            }
            let fields = u64::from_le_bytes(fields);
            let (start, count) = (fields as u32 as usize, (fields >> 32) as usize);
            base.get(start..start + if count == 0 { 1 << 16 } else { count })
        };
        content.extend(piece.ok_or_else(damaged)?);
        if content.len() as u64 > length {
            return Err(damaged());
        }
    }
    Ok(content)
}

//! Whether a value that stands in a secret's place is one, and not a word, a placeholder or code.

use super::look;
use super::names::{self, Hint};
use super::syntax::Form;

/// Whether `value` is a secret, given its name's `hint` and how the two are joined.
pub fn looks_secret(value: &[u8], hint: Hint, form: Form) -> bool {
    let is_url = value.windows(3).any(|at| at == b"://");
    let secret = match (hint, form) {
        (Hint::Maybe, Form::Spaced | Form::Argument) => false,
        (Hint::Maybe, _) => {
            is_generated(value, 20) && look::has_both_cases(value) && look::has_digit(value)
        }
        (_, Form::Argument) => {
            is_generated(value, 16) && look::has_digit(value) && look::longest_run(value) >= 12
        }
        (_, Form::Spaced) => {
            is_generated(value, 12)
                && look::has_digit(value)
                && (hint >= Hint::Secret || !look::is_hex(value))
        }
        (Hint::Password, _) if is_passphrase(value) => true,
        (Hint::Token, Form::Shell) => is_credential(value),
        (Hint::Token, _) => is_generated(value, 10) && !value.ends_with(b"Array"),
        (_, Form::Shell) => {
            is_password(value) && !look::is_constant_name(value) || is_chosen(value)
        }
        (_, Form::Quoted) => is_chosen(value),
        (_, Form::Bare) => is_generated(value, 12) || (is_chosen(value) && !is_expression(value)),
    };
    secret && !is_url && !is_literal(value) && !look::is_path(value) && !look::is_placeholder(value)
}

/// Whether `value` is three words or more, and not the name of a field: `purple-monkey-garden`.
fn is_passphrase(value: &[u8]) -> bool {
    let mut words = value.split(|&byte| byte == b'-');
    words.clone().count() >= 3
        && words.all(|word| look::is_word(word) && names::hint(word).is_none())
}

/// Whether `value` is code: `form.password2`, `Uint8Array`.
fn is_expression(value: &[u8]) -> bool {
    let is_type = value.first().is_some_and(u8::is_ascii_uppercase) && value.ends_with(b"Array");
    is_type || value.iter().any(|byte| b".:_".contains(byte))
}

/// Whether `value` is a number or a bit mask. Masking a number would break the JSON around it.
fn is_literal(value: &[u8]) -> bool {
    (value.starts_with(b"0x") && value.len() <= 12)
        || value.iter().all(|byte| b"0123456789.+-eE".contains(byte))
        || look::is_number(value)
}

/// Whether `value` is at least `least` bytes of noise, and no path of code such as `a::b`.
pub fn is_generated(value: &[u8], least: usize) -> bool {
    value.len() >= least
        && look::longest_run(value) * 2 >= least
        && look::is_noise(value)
        && (value.len() >= 12 || look::has_digit(value))
        && !value.windows(2).any(|at| at == b"::")
}

/// Whether `value` is more than words, as password rules demand: `hunter2`, `Tr0ub4dor&3`.
pub fn is_chosen(value: &[u8]) -> bool {
    let marked = look::has_digit(value) || value.iter().any(|byte| b"!#@".contains(byte));
    value.len() >= 6
        && look::longest_run(value) >= 3
        && look::has_letter(value)
        && (marked || is_generated(value, 8))
}

/// Whether `value`, which stands where only a token can, is more than a word or a placeholder.
pub fn is_credential(value: &[u8]) -> bool {
    let mixed = look::has_digit(value) && look::has_letter(value) && value.len() >= 12;
    value.len() >= 8
        && (mixed || look::is_noise(value) || look::longest_run(value) >= 24)
        && !look::is_placeholder(value)
}

/// Whether `value`, which stands where only a password can, is more than a placeholder for one.
pub fn is_password(value: &[u8]) -> bool {
    let placeholders = ["password", "passwd", "pass", "pwd", "secret", "token"];
    value.len() >= 3
        && !look::is_placeholder(value)
        && !placeholders.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

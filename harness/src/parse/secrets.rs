//! Keeping secrets out of what is written. A point's settings are masked; only its `Spec`, which is
//! never written, has the real values.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::LazyLock;

use regex::Regex;

use super::against::is_setting;
use super::entry::usual_spelling;
use super::keys::Form;
use super::origin::Origin;
use super::{Entry, Experiment, Key, Value, Variables, keys_of, placeholders};

pub const MASK: &str = "***";
/// Shorter values would match all over a program's output, and are no secret.
const SHORTEST_SEARCHED: usize = 3;

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is constant")
}

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"(?i-u:token|secret|passw|passphrase|pwd|credential|cookie|authori[sz]|bearer|signature|(?:api|access|private)key)",
        r"|(?i-u:(?:^|[-_.])(?:key|keys|pass|auth|pin|sig|dsn|pat|otp|salt|session|pw)(?:$|[-_.]))|[a-z](?:Key|Pass|Auth)",
    ))
});

/// Variables and headers that configure a runtime or a protocol, and take nothing else.
static KNOWN_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"^(?:GO(?:MAXPROCS|GC|MEMLIMIT|DEBUG)|(?:OMP|GOMP|KMP|MKL|OPENBLAS|NUMEXPR|RAYON|MALLOC|LC)_[A-Z_]+|GLIBC_TUNABLES",
        r"|PYTHON(?:_GIL|_CPU_COUNT|UNBUFFERED|MALLOC)|NODE_ENV|RAILS_ENV|RUST_LOG|LANG|TZ",
        r"|(?i-u:accept(?:-[a-z]+)?|content-type|content-encoding|connection))$",
    ))
});

/// A small count, a switch, or nothing but placeholders.
static HARMLESS_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compiled(r"^(?:[0-9]{0,5}(?:\.[0-9]{1,3})?|(?i-u:true|false|on|off|yes|no)|(?:\{\w+\}[ ,:]?)+)$")
});

/// What a sweep tells its points apart by.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    const PART_OF_PATH: &str = r"(?:[A-Za-z][a-z]{0,11}[0-9]{0,3}|[0-9]{1,5}[A-Za-z]{0,3})";
    let (word, option) = (r"[A-Z]?[a-z]{1,8}|[A-Za-z]{1,3}[0-9]?", r"-[A-Za-z][0-9]?|-(?:-[a-z]{1,12})+");
    let quantity = r"-?[0-9]{1,5}(?:\.[0-9]{1,3})?[A-Za-z%]{0,3}";
    let version = r"[a-z]{0,8}[0-9]{1,3}(?:\.[0-9]{1,3}){1,2}";
    let file = format!(r"(?:\.{{0,2}}/)?(?:{PART_OF_PATH}[/._-])*{PART_OF_PATH}\.[a-z][a-z0-9]{{0,4}}");
    compiled(&format!("^(?:{word}|{option}|{quantity}|{version}|{file})$"))
});

/// Also a round number, such as 2500000 or 1048576, which is a size and no secret.
fn is_label(value: &Value) -> bool {
    match value {
        Value::Text(text) => LABEL.is_match(text),
        Value::Number(number) => {
            let significant_digits = number.abs().to_string().replace('.', "").trim_matches('0').len();
            significant_digits <= 3 || number.fract() == 0.0 && (*number as u64).is_power_of_two()
        }
        _ => false,
    }
}

/// The ways in which an argument, or a script in one, names a value.
static NAMED_VALUES: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    const VALUE: &str = r#"(?<value>"[^"]*"|'[^']*'|[^\s"'&;|]+)"#;
    [
        // A header, up to the end of its quotes.
        compiled(r#"(?<name>[A-Za-z][\w-]*): +(?<value>[^"'\n]+)"#),
        // --token=a, -Ddb.password=a, ?key=a, TOKEN=a, "password": "a"
        compiled(&format!(r#"(?<name>[\w.-]+)(?:=|":\s*|:){VALUE}"#)),
        compiled(&format!(r"(?:^|\s)(?<name>--?[\w.-]+)\s+{VALUE}")),
        compiled(r"://(?:[^\s/:@]*:)?(?<value>[^\s/]+)@"),
        compiled(r"(?:^|\s)(?:-u|--user)[ =][^\s:]+:(?<value>\S+)"),
    ]
});

/// Masks values, and keeps what it took out.
pub(super) struct Masker {
    mask: String,
    hidden: Vec<String>,
}

impl Masker {
    /// The number tells apart values that look alike once they are masked.
    pub(super) fn numbered(number: usize) -> Self {
        Self { mask: if number == 1 { MASK.into() } else { format!("{MASK}{number}") }, hidden: Vec::new() }
    }

    fn hide(&mut self, value: &str) -> String {
        let bare = value.trim_matches(['"', '\'']);
        let is_reference =
            bare.starts_with('$') && bare[1..].chars().all(|c| c.is_ascii_uppercase() || "_{}".contains(c));
        if bare.starts_with(MASK) || is_reference || placeholders::PATTERN.replace_all(bare, "").is_empty() {
            return value.into();
        }
        self.hidden.extend(placeholders::PATTERN.split(bare).map(String::from));
        self.mask.clone()
    }

    /// Kept only where it cannot be a secret.
    fn variable(&mut self, name: &str, value: &str) -> String {
        if !SECRET_NAME.is_match(name) && (HARMLESS_VALUE.is_match(value) || KNOWN_SETTING.is_match(name)) {
            return value.into();
        }
        // A program may print only the password of a URL, or only the token after `Bearer`.
        self.text(value);
        self.hidden.extend(value.strip_prefix("Bearer ").map(String::from));
        self.hide(value)
    }

    /// Kept but for passwords in URLs, and values named like secrets.
    fn text(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        for pattern in NAMED_VALUES.iter() {
            let mut from = 0;
            while let Some(found) = pattern.captures_at(&text, from) {
                let (name, value) =
                    (found.name("name"), found.name("value").map_or(0..0, |value| value.range()));
                // Another name may stand inside this value, as in --header=Authorization:a.
                from = name.map_or(value.end, |name| name.end());
                if name.is_none_or(|name| SECRET_NAME.is_match(name.as_str()))
                    && !text[value.clone()].starts_with("--")
                {
                    let mask = self.hide(&text[value.clone()]);
                    from = value.start + mask.len();
                    text.replace_range(value, &mask);
                }
            }
        }
        text
    }

    /// Each value of the query goes as a variable does.
    fn url(&mut self, url: &str) -> String {
        let Some((place, query)) = url.split_once('?') else { return self.text(url) };
        let pairs = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, value)) => format!("{name}={}", self.variable(name, value)),
            None => self.variable("", pair),
        });
        let query = pairs.collect::<Vec<_>>().join("&");
        format!("{}?{query}", self.text(place))
    }

    fn words(&mut self, words: &[String]) -> Vec<String> {
        let mut masked = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let option = if index > 0 && !word.starts_with("--") { words[index - 1].as_str() } else { "" };
            let option = if option.starts_with('-') && !option.contains(['=', ' ']) { option } else { "" };
            masked.push(match (word.split_once('='), word.split_once(':')) {
                _ if SECRET_NAME.is_match(option) => self.hide(word),
                (_, Some((user, password))) if ["-u", "--user"].contains(&option) => {
                    format!("{user}:{}", self.hide(password))
                }
                // No shell splits it, so the value is all the rest.
                (Some((name, value)), _)
                    if !name.contains([' ', '/'])
                        && SECRET_NAME.is_match(name)
                        && !["-c", "-e"].contains(&option) =>
                {
                    format!("{name}={}", self.hide(value))
                }
                _ => self.text(word),
            });
        }
        masked
    }

    pub(super) fn value(&mut self, key: &Key, value: &Value) -> Value {
        match (key.form, value) {
            (_, Value::Words(words)) => Value::Words(self.words(words)),
            (_, Value::Variables(variables)) => Value::Variables(
                variables.iter().map(|(name, value)| (name.clone(), self.variable(name, value))).collect(),
            ),
            (Form::Url, Value::Text(url)) => Value::Text(self.url(url)),
            (Form::Variable, _) if is_label(value) && !SECRET_NAME.is_match(key.name) => value.clone(),
            (Form::Body | Form::Variable, _) => match self.variable(key.name, &value.to_string()) {
                kept if kept == value.to_string() => value.clone(),
                masked => Value::Text(masked),
            },
            _ => value.clone(),
        }
    }
}

/// Masks the values that one key takes in an experiment, in their order.
#[derive(Default)]
pub(super) struct Numbering(HashMap<String, Vec<Value>>);

impl Numbering {
    /// The masked value, and what was taken out of it.
    pub(super) fn mask(&mut self, key: &Key, value: &Value) -> (Value, Vec<String>) {
        let alike = self.0.entry(Masker::numbered(1).value(key, value).to_string()).or_default();
        if !alike.contains(value) {
            alike.push(value.clone());
        }
        let mut masker = Masker::numbered(1 + alike.iter().take_while(|other| *other != value).count());
        (masker.value(key, value), masker.hidden)
    }
}

impl Experiment {
    /// Masks the points' settings. It changes nothing that is masked already.
    pub fn mask_secrets(&mut self) {
        for key in keys_of([&*self]).into_iter().filter(|key| key.may_hold_secrets()) {
            let mut numbering = Numbering::default();
            for point in &mut self.points {
                let Some(value) = point.settings.of(key) else { continue };
                let (masked, hidden) = numbering.mask(key, value);
                point.settings.set(key.name, masked);
                point.secrets.extend(hidden);
            }
        }
    }
}

/// A `--set` argument, without its values if any of them may be a secret.
pub fn mask_override(argument: &str) -> String {
    let Some((name, _)) = argument.split_once('=') else { return argument.into() };
    if Key::named(&usual_spelling(name)).is_some_and(|key| !key.may_hold_secrets()) {
        return argument.into();
    }
    let is_plain = |entry: Entry| {
        let mut values = entry.values.iter().filter_map(|(value, _)| value.as_ref());
        values.all(|value| Masker::numbered(1).value(entry.key, value) == *value)
    };
    let origin = Origin::Argument("".into());
    if Entry::from_text(argument, origin, &Variables::named([usual_spelling(name)])).is_ok_and(is_plain) {
        argument.into()
    } else {
        format!("{name}={MASK}")
    }
}

/// An `--against` argument, without what may be a secret.
pub fn mask_against(argument: &str) -> String {
    if is_setting(argument) { mask_override(argument) } else { Masker::numbered(1).text(argument) }
}

/// This program's own command line.
pub fn mask_command(words: &[String]) -> Vec<String> {
    let (own, program) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let masked = own.iter().enumerate().map(|(index, word)| {
        let option = if index > 0 { own[index - 1].as_str() } else { "" };
        match (option, word.split_once('=')) {
            (_, Some(("--set", argument))) => format!("--set={}", mask_override(argument)),
            (_, Some(("--against", argument))) => format!("--against={}", mask_against(argument)),
            ("--set", _) => mask_override(word),
            ("--against", _) => mask_against(word),
            _ => word.clone(),
        }
    });
    masked.chain(Masker::numbered(1).words(program)).collect()
}

/// A program's output without these values.
pub fn scrub(text: &str, secrets: &[String]) -> String {
    let mut secrets: Vec<_> = secrets.iter().filter(|secret| secret.len() >= SHORTEST_SEARCHED).collect();
    // One may be part of another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
}

/// The values that a program inherits under names like a secret's, as CI gives its tokens.
pub fn inherited() -> Vec<String> {
    let text =
        |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
    let is_secret = |(name, value): &(String, String)| {
        SECRET_NAME.is_match(name) && !name.ends_with("PWD") && !HARMLESS_VALUE.is_match(value)
    };
    std::env::vars_os().filter_map(text).filter(is_secret).map(|(_, value)| value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(line: &str) -> String {
        Masker::numbered(1).words(&line.split('~').map(String::from).collect::<Vec<_>>()).join("~")
    }

    #[test]
    fn arguments_lose_their_secrets_and_nothing_else() {
        for line in [
            "app~--token=S3CRET~--port=80",
            "app~--api-key~S3CRET~file",
            "java~-Ddb.password=S3CRET~-jar~a.jar",
            "psql~postgres://me:S3CRET@localhost/db",
            "git~https://S3CRET@localhost/a.git",
            "curl~-u~me:S3CRET~-H~Authorization: S3CRET~http://localhost/?q=1&access_token=S3CRET&r=2",
            "sh~-c~TOKEN=S3CRET app --password S3CRET --header=X-Api-Key:S3CRET --no-auth --fast; echo $TOKEN",
        ] {
            assert_eq!(masked(line), line.replace("S3CRET", MASK));
            assert_eq!(masked(&masked(line)), masked(line));
        }
        assert_eq!(
            masked("app~--password=two words; p@ss~redis://:p@ss@localhost"),
            "app~--password=***~redis://:***@localhost"
        );
        for plain in [
            "make~-j{threads}~--max-tokens={threads}",
            "nginx~-p~docs~-g~worker_processes 2;~http://127.0.0.1:80/a@b",
        ] {
            assert_eq!(masked(plain), plain);
        }
    }

    #[test]
    fn a_variable_is_kept_only_where_it_cannot_be_a_secret() {
        for (name, value, kept) in [
            ("WORKERS", "8", true),
            ("N", "{threads}", true),
            ("OMP_WAIT_POLICY", "passive", true),
            ("PIN", "1234", false),
            ("OMP_TOKEN", "a", false),
            ("DATABASE", "hunter2", false),
            ("CARD", "4111111111111111", false),
        ] {
            assert_eq!(Masker::numbered(1).variable(name, value), if kept { value } else { MASK }, "{name}");
        }
    }
}

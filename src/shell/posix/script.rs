//! Shell text, built so that only our own literals can be code.

/// Where a quoted word goes in a line of code.
const SLOT: &str = "@@";

/// How `quote` spells a line end, so that `for_csh` can find it.
const LINE_END: &str = "'\"\n\"'";

/// This opens a shell's input, since a start-up file that asks a question takes a line of it.
const SPARE_LINE: &[u8] = b"\n";

/// Shell code under construction. It may hold secrets, so it has no `Debug`.
#[derive(Default)]
pub struct Script {
    bytes: Vec<u8>,
}

impl Script {
    /// Adds one of the `.sh` files of this folder, without its comments and indentation.
    pub fn include(&mut self, library: &'static str) -> &mut Self {
        for line in
            library.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            self.code(line).code("\n");
        }
        self
    }

    /// Adds code as it is. The `'static` keeps values from being passed here.
    pub fn code(&mut self, code: &'static str) -> &mut Self {
        self.bytes.extend(code.as_bytes());
        self
    }

    /// Adds one quoted word.
    pub fn word(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.bytes.push(b'\'');
        for &byte in text.as_ref() {
            match byte {
                b'\'' => self.bytes.extend(br"'\''"),
                _ => self.bytes.push(byte),
            }
        }
        self.code("'")
    }

    /// Adds a number, unquoted, so that it can be part of a name.
    pub fn number(&mut self, number: usize) -> &mut Self {
        self.bytes.extend(number.to_string().as_bytes());
        self
    }

    /// Adds quoted words, each after a space.
    pub fn words(&mut self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        for word in words {
            self.code(" ").word(word);
        }
        self
    }

    /// Adds a line of code in which each `@@` is the next of `words`.
    pub fn line(&mut self, code: &'static str, words: &[&dyn AsRef<[u8]>]) -> &mut Self {
        debug_assert_eq!(code.matches(SLOT).count(), words.len());
        let mut words = words.iter();
        for piece in code.split(SLOT) {
            self.code(piece);
            if let Some(word) = words.next() {
                self.word(word);
            }
        }
        self.code("\n")
    }

    /// Adds a command that prints exactly these bytes. `printf` is built into the shell, so they
    /// reach no argument list, and with octal escapes neither NUL nor the locale can alter them.
    pub fn print(&mut self, bytes: &[u8]) -> &mut Self {
        self.code("printf '");
        let is_plain = |byte: &u8| matches!(byte, b'\n' | b' '..=b'~') && !b"%\\'".contains(byte);
        let octal =
            |byte: u8| [b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)];
        self.bytes.reserve(bytes.len());
        let mut rest = bytes;
        // A leading dash would make an option.
        if let Some(after) = bytes.strip_prefix(b"-") {
            self.bytes.extend(octal(b'-'));
            rest = after;
        }
        while let Some(at) = rest.iter().position(|byte| !is_plain(byte)) {
            self.bytes.extend_from_slice(&rest[..at]);
            match rest[at] {
                byte @ (b'%' | b'\\') => self.bytes.extend([byte, byte]),
                byte => self.bytes.extend(octal(byte)),
            }
            rest = &rest[at + 1..];
        }
        self.bytes.extend_from_slice(rest);
        self.code("'")
    }

    pub fn append(&mut self, other: &Self) -> &mut Self {
        self.bytes.extend(&other.bytes);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn has_nul(&self) -> bool {
        self.bytes.contains(&0)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Wraps the script in braces. The shell reads a whole group before it runs any of it, so one
    /// that is cut off does nothing.
    pub fn into_group(self) -> Vec<u8> {
        [SPARE_LINE, b"{\n", &self.bytes, b"exit\n}\n"].concat()
    }
}

/// Returns one shell word that stands for exactly this text, to a login shell too: between quotes
/// fish gives a meaning to the backslash, and csh to `!`.
pub fn quote(text: &str) -> String {
    let mut word = String::from("'");
    for c in text.chars() {
        match c {
            '\'' | '\\' | '!' => word.extend(['\'', '\\', c, '\'']),
            '\n' => word.push_str(LINE_END),
            _ => word.push(c),
        }
    }
    word + "'"
}

/// Returns the command as csh needs it, if that differs. csh ends a quoted word at a line end that
/// has no backslash, and takes the word's next line for a command.
pub fn for_csh(command: &str) -> Option<String> {
    command.contains(LINE_END).then(|| command.replace(LINE_END, "'\"\\\n\"'"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    fn run(shell: &str, script: &[u8]) -> Vec<u8> {
        let mut command = Command::new(shell);
        command
            .env("LC_ALL", "C.UTF-8")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(script).unwrap();
        child.wait_with_output().unwrap().stdout
    }

    #[test]
    fn any_bytes_survive_printing_and_quoting() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut script = Script::default();
        let mut expected = Vec::<u8>::new();
        for _ in 0..500 {
            let mut byte = || {
                if random.bool() {
                    random.u8(..)
                } else {
                    *random.choice(b"'\"\\%$`-07\n").unwrap()
                }
            };
            let mut bytes: Vec<u8> = (0..12).map(|_| byte()).collect();
            script.print(&bytes).code("\n");
            expected.extend(&bytes);
            bytes.retain(|&byte| byte != 0);
            script.line("printf %s @@", &[&bytes]);
            expected.extend(&bytes);
        }
        let script = script.into_group();
        for shell in ["sh", "bash"] {
            assert!(run(shell, &script) == expected, "{shell}");
        }
    }

    #[test]
    fn a_group_cut_off_anywhere_runs_nothing() {
        let mut script = Script::default();
        script.line("echo @@", &[&"one"]).line("echo @@", &[&"two\n}\n"]);
        let group = script.into_group();
        assert_eq!(run("sh", &group), b"one\ntwo\n}\n\n");
        for length in 0..group.len() - 1 {
            assert_eq!(run("sh", &group[..length]), b"", "{length}");
        }
    }
}

//! Text that says true or false, as inventories and command lines often give it. In both of the
//! plans' languages any text counts as true, so text that says false must not be tested as it is.

/// These are the words that Ansible takes for booleans.
const TRUE_WORDS: [&str; 6] = ["true", "yes", "on", "1", "y", "t"];
const FALSE_WORDS: [&str; 6] = ["false", "no", "off", "0", "n", "f"];

/// What the text says, if it is one of the words. Case and surrounding space do not count.
pub fn read_flag(text: &str) -> Option<bool> {
    find(&TRUE_WORDS, text).map(|_| true).or(false_word(text).map(|_| false))
}

/// The word, if the text says false.
pub fn false_word(text: &str) -> Option<&'static str> {
    find(&FALSE_WORDS, text)
}

fn find(words: &[&'static str], text: &str) -> Option<&'static str> {
    words.iter().copied().find(|word| text.trim().eq_ignore_ascii_case(word))
}

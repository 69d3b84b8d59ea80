//! Recognises text that spells a boolean, as inventories and command lines often supply it. Jinja
//! and Puppet both count the text `false` as true, so such text must not be tested as it is.

// These are the words that Ansible takes for booleans.
const TRUE_WORDS: [&str; 6] = ["true", "yes", "on", "1", "y", "t"];
const FALSE_WORDS: [&str; 6] = ["false", "no", "off", "0", "n", "f"];

/// Returns the boolean that the text spells, if any. Case and surrounding space are ignored.
pub fn parse_boolean(text: &str) -> Option<bool> {
    if find_word(&TRUE_WORDS, text).is_some() {
        Some(true)
    } else {
        false_word(text).map(|_| false)
    }
}

/// Returns the word for false that the text spells, if any, in lower case.
pub fn false_word(text: &str) -> Option<&'static str> {
    find_word(&FALSE_WORDS, text)
}

fn find_word(words: &[&'static str], text: &str) -> Option<&'static str> {
    words.iter().copied().find(|word| text.trim().eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boolean_is_a_whole_word_in_any_case() {
        assert_eq!(["Yes", " on\n", "1"].map(parse_boolean), [Some(true); 3]);
        assert_eq!(["FALSE", "n\r\n", "0"].map(parse_boolean), [Some(false); 3]);
        assert_eq!(["", "none", "no way", "00", "2"].map(parse_boolean), [None; 5]);
    }

    #[test]
    fn a_false_word_is_returned_in_its_usual_spelling() {
        assert_eq!(false_word(" OFF\n"), Some("off"));
        assert_eq!(false_word("on"), None);
    }
}

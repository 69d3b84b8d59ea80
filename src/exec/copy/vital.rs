//! The folders that a copy may add to, but may neither empty nor give other permissions: those of the
//! system, and homes.

use std::path::Path;

use super::action::separators;
use crate::model::Dialect;

/// Each folder of a POSIX system, with the names of those in it. `*` is any name.
const POSIX_FOLDERS: &[(&str, &str)] = &[
    (
        "",
        "Applications Library System Users Volumes bin boot dev etc home lib lib32 lib64 media mnt \
         opt private proc root run sbin srv sys tmp usr var",
    ),
    ("Users", "*"),
    ("boot", "efi grub grub2"),
    ("etc", "default init.d pam.d pki security ssh ssl sysconfig systemd"),
    ("etc/systemd", "system"),
    ("export", "home"),
    ("export/home", "*"),
    ("home", "*"),
    ("private", "etc tmp var"),
    ("usr", "bin home include lib lib32 lib64 libexec local sbin share src"),
    ("usr/home", "*"),
    ("usr/lib", "modules systemd"),
    ("usr/lib/systemd", "system"),
    ("usr/local", "bin etc include lib lib64 libexec sbin share src"),
    ("var", "backups cache db home lib lock log mail opt run spool tmp"),
    ("var/home", "*"),
];
/// The same for a drive of Windows, in lower case and with `_` for a space.
const WINDOWS_FOLDERS: &[(&str, &str)] = &[
    ("", "program_files program_files_(x86) programdata users windows"),
    ("users", "*"),
    ("windows", "*"),
    ("windows/system32", "*"),
];

/// Returns words that complete "it ..." if the folder at `path` is vital. `reported` are the vital
/// folders that the target has named.
pub fn why_vital(path: &str, reported: &[&Path], dialect: Dialect) -> Option<String> {
    let parts = parts_of(path, dialect);
    let (table, root_length) = match dialect {
        Dialect::Posix => (POSIX_FOLDERS, 0),
        Dialect::PowerShell => (WINDOWS_FOLDERS, if path.starts_with(r"\\") { 2 } else { 1 }),
    };
    let Some((name, above)) = parts.get(root_length..).and_then(<[_]>::split_last) else {
        return Some("is the root of a file system".into());
    };
    let above = above.join("/");
    let is_listed = |(folder, names): &(&str, &str)| {
        *folder == above && names.split(' ').any(|it| it == "*" || it.replace('_', " ") == *name)
    };
    if table.iter().any(is_listed) {
        return Some("is a folder of the system, or a home".into());
    }
    let holds = |vital: &&&Path| parts_of(&vital.to_string_lossy(), dialect).starts_with(&parts);
    let held = reported.iter().find(holds)?;
    Some(format!("is or holds {}, which is a home or is needed by this run", held.display()))
}

/// Returns the names of a path, in a form that can be compared.
fn parts_of(path: &str, dialect: Dialect) -> Vec<String> {
    let comparable = |part: &str| match dialect {
        Dialect::Posix => part.to_owned(),
        Dialect::PowerShell => part.to_lowercase(),
    };
    path.split(separators(path)).filter(|part| !part.is_empty()).map(comparable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_system_folders_and_homes_are_vital() {
        let reported = [Path::new("/data/people/ann/"), Path::new(r"D:\Profiles\Ann")];
        for (dialect, vital, others) in [
            (
                Dialect::Posix,
                "/|/etc|/etc/ssh|/usr/local/bin|/var/lib/|/home/ann|/data|/data/people/ann",
                "/app|/etc/nginx|/var/www|/home/ann/site|/data/people/an|/data/people/ann/site",
            ),
            (
                Dialect::PowerShell,
                r"C:\|c:/Program Files|C:\Users\Ann|C:\WINDOWS\System32|\\files\share|d:\profiles",
                r"C:\site|C:\Program Files\Shop|C:\Users\Ann\site|\\files\share\site",
            ),
        ] {
            for path in vital.split('|') {
                assert!(why_vital(path, &reported, dialect).is_some(), "{path}");
            }
            for path in others.split('|') {
                assert_eq!(why_vital(path, &reported, dialect), None, "{path}");
            }
        }
    }
}

//! Finds the project folder, in Bolt's order.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::config::PROJECT_FILE;
use crate::model::{Error, Result, Workstation, kind};

/// Returns the project's folder: that of `$BOLT_PROJECT`, that of `--project` (the `flag`), the
/// nearest one above the working directory, or else the user's default project.
pub fn discover(workstation: &Workstation, flag: Option<&Path>) -> Result<PathBuf> {
    let boltdir = |folder: &Path| Some(folder.join("Boltdir")).filter(|inner| inner.is_dir());
    if let Some(named) = workstation.var("BOLT_PROJECT") {
        let root = existing(workstation.expand(named, &workstation.cwd), "$BOLT_PROJECT")?;
        if let Some(flag) = flag {
            let folder = existing(workstation.expand(flag, &workstation.cwd), "--project")?;
            if folder != root && boltdir(&folder).as_ref() != Some(&root) {
                return Err(Error::new(
                    kind::CLI,
                    "$BOLT_PROJECT and --project name different projects",
                )
                .hint("unset the variable, or leave out the flag"));
            }
        }
        return Ok(root);
    }
    let root = match flag {
        Some(flag) => {
            let folder = existing(workstation.expand(flag, &workstation.cwd), "--project")?;
            boltdir(&folder).unwrap_or(folder)
        }
        None => workstation
            .cwd
            .ancestors()
            .find_map(|folder| {
                boltdir(folder)
                    .or_else(|| folder.join(PROJECT_FILE).is_file().then(|| folder.into()))
            })
            .unwrap_or_else(|| workstation.home.join(".puppetlabs/bolt")),
    };
    refuse_world_writable(&root)?;
    Ok(root)
}

/// Fails if everyone can write to the project's folder.
pub fn refuse_world_writable(root: &Path) -> Result<()> {
    // Anyone could plant a plugin or a task there, and it would run with our credentials.
    if root.metadata().is_ok_and(|folder| folder.permissions().mode() & 0o002 != 0) {
        let msg = format!("the project folder {} is writable by everyone", root.display());
        return Err(Error::new(kind::PROJECT, msg)
            .hint("run `chmod o-w` on it, or name it in $BOLT_PROJECT to use it as it is"));
    }
    Ok(())
}

/// Returns the folder's canonical path, or fails if it does not exist. `origin` is the flag or the
/// variable that named it.
fn existing(folder: PathBuf, origin: &str) -> Result<PathBuf> {
    folder.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(|| {
        Error::new(kind::PROJECT, format!("there is no project folder {}", folder.display()))
            .hint(format!("{origin} takes the folder that holds {PROJECT_FILE}"))
    })
}

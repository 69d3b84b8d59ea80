//! Copies through PowerShell behind the WinRM endpoint, with tests/windows/standins in place of
//! Windows. Each task costs two PowerShells, so one plan tells the whole story.

use serde_json::json;

use super::{error, sh};
use crate::support::assert_has;
use crate::windows_tasks::machine::Machine;

const PLAN: &str = r"
steps:
  - {name: first, copy: demo/site, destination: 'C:/site', delete: true, backup: true, targets: box}
  - {name: again, copy: demo/site, destination: 'C:/site', delete: true, targets: box}
  - {name: odd, copy: demo/odd, destination: 'C:/odd', catch_errors: true, targets: box}
return: '{{ [first.first.value, again.first.value, odd.first.value] }}'";

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_folder_is_made_equal_through_powershell() {
    let machine = Machine::new();
    let endpoint = machine.serve();
    let project = endpoint.project();
    let drive = machine.path("C").display().to_string();
    sh(
        &project,
        &format!(
            "mkdir -p files/site/css/empty files/odd; touch files/odd/nul.txt; cd files/site
             echo one >index.html; echo same >same; echo red >'css/é [1] $x.css'
             echo hunter2 >key; chmod 600 key; cd {drive}; mkdir -p site/öld outside
             echo kept >outside/file; ln -s ../outside site/css; echo lost >site/öld/file
             echo two >site/index.html; echo same >site/same"
        ),
    );
    let untouched =
        format!("stat -c '%i %z' {drive}/site/same {drive}/outside {drive}/outside/file");
    let before = sh(&project, &untouched);

    let outcome =
        project.plan("copy", PLAN).json("plan run demo::copy").ok().never_shows("hunter2");
    let [first, again, odd] = [0, 1, 2].map(|step| outcome.document()[step].clone());
    assert_eq!(first["removed"], json!(["C:/site/css", "C:/site/öld"]));
    assert_eq!((&first["changed"], &first["written_count"]), (&json!(true), &json!(5)));
    assert_has(first["diff"].as_str().unwrap(), &["-two\n+one\n", "+red\n"]);
    sh(&project, &format!("diff -r files/site {drive}/site; test ! -L {drive}/site/css"));
    assert_eq!(sh(&project, &format!("find {drive}/site -type f ! -perm /o=r -printf %f")), "key");
    assert_eq!(sh(&project, &untouched), before);
    let backup = first["backup_path"].as_str().unwrap().replace("C:", "C");
    let kept = ["index.html", "öld/file"].map(|path| machine.read(&format!("{backup}/{path}")));
    assert_eq!(kept, ["two\n", "lost\n"]);
    assert_eq!(again["_output"], "C:/site is already as wanted");
    assert_has(error(&odd), &["nul.txt, which Windows does not allow"]);
}

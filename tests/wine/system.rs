//! The tasks `service`, `file`, `facts` and `reboot::stage`, where the real system makes a difference.

use std::fs;

use crate::support::{Windows, assert_has, wait_until};
use crate::windows_tasks::session::Session;

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_service_is_restarted_once_its_file_could_be_replaced() {
    let host = Session::on(Windows::up());
    host.install("shop 1.0.0", "");
    host.task("service 'name=The Shop' action=status", "The Shop is stopped (manual)", false);
    host.task(r"file 'path=C:\shop.conf' content=old", r"created C:\shop.conf", true);
    let ensure = r"service name=shop ensure=running enable=true 'watch=C:\shop.conf'";
    host.task(ensure, "enabled and started shop", true);
    assert_eq!(host.service("shop"), "RUNNING Automatic");
    let process = host.run("cim service shop");

    // cmd.exe keeps a program's input open, and lets no one replace that file meanwhile.
    host.write("lab/hold", "");
    let reader = r"lab-cmd 'installing.exe reader <C:\shop.conf'";
    host.lab
        .on(1, &format!("setsid -f sh -c \"{reader}; touch lab/closed\" </dev/null &>/dev/null"));
    wait_until("the file is open", || host.installations().len() == 2);
    let replace = r"file 'path=C:\shop.conf' content=né";
    let value = host.task(replace, "file-failed: Could not replace", false);
    assert_eq!(value["_error"]["details"]["hint"], "stop the program that has the file open");
    assert_eq!(host.read("shop.conf"), "old");
    host.task(ensure, "shop is already running (enabled)", false);

    fs::remove_file(host.path("lab/hold")).unwrap();
    wait_until("the file is closed", || host.path("lab/closed").exists());
    host.task(&format!("{replace} 'validate=cmd.exe /c type %s'"), r"replaced C:\shop.conf", true);
    assert_eq!(host.read("shop.conf"), "né");
    host.task(ensure, r"restarted shop, as C:\shop.conf has changed", true);
    assert_eq!(host.service("shop"), "RUNNING Automatic");
    assert_ne!(host.run("cim service shop"), process);

    host.task("service name=shop ensure=stopped enable=false", "disabled and stopped shop", true);
    assert_eq!(host.service("shop"), "STOPPED Manual");
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_batch_file_gets_its_path_and_the_exit_code_of_shutdown_is_never_lost() {
    let host = Session::on(Windows::up());
    // This Facter answers only if it is given a file of settings that exists.
    let key = r"HKLM\SOFTWARE\Puppet Labs\Puppet";
    host.run(&format!(r"reg add '{key}' /v RememberedInstallDir64 /d 'C:\Puppet Labs'"));
    host.write("Puppet Labs/bin/facter.bat", "@if exist %5 echo {\"role\": \"till\"}\r\n");
    assert_eq!(host.task("facts", "on x86_64", false)["role"], "till");

    let id = host.task("reboot::stage stage=check", "ready to reboot", false)["boot_id"].clone();
    let request = format!("reboot::stage stage=request old_boot={}", id.as_str().unwrap());
    // The lab's shutdown.exe ends at once with 5 if it cannot write its log.
    fs::create_dir(host.path("lab/shutdown.log")).unwrap();
    host.task(&request, "reboot-failed: shutdown.exe exited with status 5", false);
    fs::remove_dir(host.path("lab/shutdown.log")).unwrap();

    // It ends with 1190 if this file exists, and the host does not reboot while that is empty.
    host.write("lab/reboot-after", "");
    let line = format!("{request} message={}", "x".repeat(513));
    let value = host.task(&line, "a shutdown has been asked for already", false);
    assert_has(value["warnings"].to_string(), &["only the first 512 characters"]);
    assert_has(host.read("lab/shutdown.log"), &[&format!("/c \"{}\"\n", "x".repeat(512))]);
}

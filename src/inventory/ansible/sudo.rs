//! Maps Ansible's `become` variables to `run-as` and the options of sudo.

use super::connection::OptionsBuilder;
use super::variables::Setting;
use crate::model::Result;

const USER: [&str; 2] = ["ansible_sudo_user", "ansible_become_user"];
const PASSWORD: [&str; 3] = ["ansible_sudo_pass", "ansible_become_pass", "ansible_become_password"];

/// Sets `run-as` if `ansible_become` is on, and the options of sudo in any case.
pub fn map(options: &mut OptionsBuilder) -> Result<()> {
    let Some(switch) = switch(options)? else {
        // A plan may still ask for `run_as`, so the options are set. But an error in them must not
        // stop a run that does not.
        let mapped = sudo(options);
        return if options.flags.contains_key("run-as") { mapped } else { Ok(()) };
    };
    sudo(options)?;
    options.text("run-as", &USER)?;
    if options.get("run-as").is_none() && !options.flags.contains_key("run-as") {
        options.set("run-as", "root", &switch.place);
    }
    Ok(())
}

/// Fails if `ansible_become` is on, which Windows targets do not support.
pub fn refuse_on_windows(options: &OptionsBuilder) -> Result<()> {
    let hint = "set it to false for these hosts, and log on as the account that is to do the work";
    switch(options)?.map_or(Ok(()), |it| Err(it.refuse("is not supported on Windows", hint)))
}

/// Returns `ansible_become`, if it is on. A user or a password alone does not turn it on.
fn switch(options: &OptionsBuilder) -> Result<Option<Setting>> {
    let names = ["ansible_become", "ansible_sudo", "ansible_su"];
    let Some(setting) = options.variables.non_empty(&names)? else { return Ok(None) };
    match setting.boolean()? {
        true if setting.name != names[0] => Err(setting.refuse(
            "is obeyed by old releases of Ansible and ignored by new ones",
            "say which is meant, with ansible_become",
        )),
        is_on => Ok(is_on.then_some(setting)),
    }
}

/// Sets the options of sudo. The password comes last, so that sudo is never sent one that was meant
/// for something else.
fn sudo(options: &mut OptionsBuilder) -> Result<()> {
    let variables = options.variables;
    if let Some(method) = variables.non_empty(&["ansible_become_method"])?
        && method.plugin() != "sudo"
    {
        let why = format!("is '{}', and only sudo is supported", method.text);
        return Err(method.refuse(&why, "use sudo, or log in as the user that is to do the work"));
    }
    let is_implied = |flag: &str| flag.starts_with('-') && flag.chars().all(|c| "-HSn".contains(c));
    if let Some(flags) = variables.non_empty(&["ansible_sudo_flags", "ansible_become_flags"])?
        && !flags.text.split_whitespace().all(is_implied)
    {
        return Err(flags.refuse("has flags other than -H, -S and -n", "remove them"));
    }
    if let Some(program) =
        options.setting("sudo-executable", &["ansible_sudo_exe", "ansible_become_exe"])?
    {
        if program.text.contains(char::is_whitespace) {
            return Err(
                program.refuse("is a command line", "name only a program that takes sudo's flags")
            );
        }
        options.set("sudo-executable", program.text, &program.place);
    }
    options.text("sudo-password", &PASSWORD)
}

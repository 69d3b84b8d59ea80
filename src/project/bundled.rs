//! The modules that Bolt's package brings along, and that its projects therefore use without
//! listing them. Volley does not have them, and installs them from the Forge.
//!
//! The versions are those of OpenBolt 5.6.

use std::fmt;
use std::ops::Range;

/// One module that Bolt bundles.
pub struct BundledModule {
    owner: &'static str,
    /// The name without its owner, by which content refers to the module.
    pub name: &'static str,
    pub version: &'static str,
    /// The resource types that it defines outside its own namespace.
    resource_types: &'static [&'static str],
}

const fn puppetlabs(name: &'static str, version: &'static str) -> BundledModule {
    BundledModule { owner: "puppetlabs", name, version, resource_types: &[] }
}

static MODULES: [BundledModule; 30] = [
    puppetlabs("apt", "11.3.1").with_types(&["apt_key"]),
    puppetlabs("augeas_core", "2.0.1").with_types(&["augeas"]),
    puppetlabs("aws_inventory", "0.7.0"),
    puppetlabs("azure_inventory", "0.5.1"),
    puppetlabs("bash_task_helper", "2.2.0"),
    puppetlabs("cron_core", "2.0.2").with_types(&["cron"]),
    puppetlabs("gcloud_inventory", "0.3.1"),
    puppetlabs("host_core", "2.0.1").with_types(&["host"]),
    puppetlabs("http_request", "0.3.2"),
    puppetlabs("inifile", "6.4.0").with_types(&["ini_setting", "ini_subsetting"]),
    puppetlabs("mount_core", "2.0.1").with_types(&["mount"]),
    BundledModule { owner: "puppet", ..puppetlabs("openvox_bootstrap", "1.4.0") },
    puppetlabs("pkcs7", "0.1.2"),
    puppetlabs("powershell", "6.1.0"),
    puppetlabs("powershell_task_helper", "0.1.0"),
    puppetlabs("puppet_conf", "2.1.0"),
    puppetlabs("pwshlib", "2.0.1"),
    puppetlabs("python_task_helper", "0.6.0"),
    puppetlabs("ruby_plugin_helper", "0.3.0"),
    puppetlabs("ruby_task_helper", "0.6.1"),
    puppetlabs("scheduled_task", "4.0.3").with_types(&["scheduled_task"]),
    puppetlabs("secure_env_vars", "0.2.0"),
    puppetlabs("selinux_core", "2.0.1").with_types(&["selboolean", "selmodule"]),
    puppetlabs("sshkeys_core", "3.0.1").with_types(&["ssh_authorized_key", "sshkey"]),
    puppetlabs("stdlib", "9.7.0").with_types(&["anchor", "file_line"]),
    puppetlabs("terraform", "0.7.2"),
    puppetlabs("vault", "0.4.1"),
    puppetlabs("yumrepo_core", "3.0.1").with_types(&["yumrepo"]),
    puppetlabs("zfs_core", "2.0.1").with_types(&["zfs", "zpool"]),
    puppetlabs("zone_core", "2.0.2").with_types(&["zone"]),
];

/// The bundled modules that Volley has its own versions of. Installing one hides the built-in
/// module, so that is never done unasked.
static REPLACED: [BundledModule; 4] = [
    puppetlabs("facts", "1.7.0"),
    puppetlabs("package", "3.1.0"),
    puppetlabs("reboot", "5.1.0"),
    puppetlabs("service", "3.1.0"),
];

/// The functions that stdlib defines outside its namespace, with spaces between them.
const STDLIB_FUNCTIONS: &str = "\
    any2array any2bool assert_private base64 basename batch_escape bool2num bool2str clamp concat \
    convert_base count deep_merge defined_with_params delete delete_at delete_regex \
    delete_undef_values delete_values deprecation difference dirname dos2unix enclose_ipv6 \
    ensure_packages ensure_resource ensure_resources fact fqdn_rand_string fqdn_rotate fqdn_uuid \
    get_module_path getparam glob grep has_interface_with has_ip_address has_ip_network \
    intersection is_a join_keys_to_values load_module_metadata loadjson loadyaml member merge \
    num2bool os_version_gte parsehocon parsejson parsepson parseyaml pick pick_default \
    powershell_escape prefix pw_hash range regexpescape reject reverse seeded_rand \
    seeded_rand_string shell_escape shell_join shell_split shuffle squeeze str2bool \
    str2saltedpbkdf2 str2saltedsha512 suffix swapcase time to_bytes to_json to_json_pretty \
    to_python to_ruby to_toml to_yaml type_of union unix2dos uriescape validate_augeas \
    validate_cmd validate_domain_name validate_email_address validate_legacy \
    validate_x509_rsa_key_pair values_at zip";

impl BundledModule {
    const fn with_types(self, resource_types: &'static [&'static str]) -> Self {
        Self { resource_types, ..self }
    }

    /// Returns the command that lists this version of the module in a project, and installs it.
    pub fn add_command(&self) -> String {
        format!("`volley module add {self} {}`", self.version)
    }
}

/// Writes the module's name on the Forge, `OWNER/NAME`.
impl fmt::Display for BundledModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

/// Returns the bundled module of this name, unless Volley has its own version of it.
pub fn find(name: &str) -> Option<&'static BundledModule> {
    MODULES.iter().find(|module| module.name == name)
}

/// Returns the bundled module in whose place Volley has a built-in one of this name.
pub fn find_replaced(name: &str) -> Option<&'static BundledModule> {
    REPLACED.iter().find(|module| module.name == name)
}

/// Returns the module in whose namespace a class, a type, a task or a plan is, such as `apt`,
/// `apt::source` or `Stdlib::Port`.
pub fn of_namespace(name: &str) -> Option<&'static BundledModule> {
    find(&name.trim_start_matches("::").split("::").next()?.to_ascii_lowercase())
}

/// Returns the module that defines a resource type, such as `cron`, `File_line` or `apt::source`.
pub fn of_resource_type(name: &str) -> Option<&'static BundledModule> {
    let name = name.trim_start_matches("::").to_ascii_lowercase();
    if name.contains("::") {
        return of_namespace(&name);
    }
    MODULES.iter().find(|module| module.resource_types.contains(&name.as_str()))
}

/// Returns the module that defines a function, such as `pick` or `stdlib::to_toml`.
pub fn of_function(name: &str) -> Option<&'static BundledModule> {
    match name.trim_start_matches("::") {
        name if name.contains("::") => of_namespace(name),
        "create_ini_settings" => find("inifile"),
        name => find("stdlib").filter(|_| STDLIB_FUNCTIONS.split(' ').any(|it| it == name)),
    }
}

/// Returns the module that defines a provider of one of Puppet's own resource types.
pub fn of_provider(name: &str) -> Option<&'static BundledModule> {
    find("powershell").filter(|_| ["powershell", "pwsh"].contains(&name))
}

/// A place in a task's script that loads a file of one of the helper modules.
pub struct HelperUse {
    pub module: &'static BundledModule,
    /// The module's folder that the file is in: `files` or `lib`.
    pub folder: &'static str,
    /// Where the script has the module's name.
    pub range: Range<usize>,
}

/// Returns the first use of each helper module in a script of any language. A use is the module's
/// name and then a folder's, as in `ruby_task_helper/files` or `'python_task_helper', 'files'`.
pub fn helpers_loaded_by(script: &str) -> impl Iterator<Item = HelperUse> {
    let helpers = MODULES.iter().filter(|module| module.name.ends_with("_helper"));
    helpers.filter_map(move |module| {
        let mut lines = script.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some((*end - line.len(), line))
        });
        lines.find_map(|(offset, line)| {
            let (before, after) = line.split_once(module.name)?;
            let after = after.trim_start_matches(['/', '\\', '\'', '"', ',', ' ']);
            let folder = ["files", "lib"].into_iter().find(|folder| after.starts_with(folder))?;
            let start = offset + before.len();
            let is_comment = before.trim_start().starts_with('#');
            (!is_comment).then(|| HelperUse {
                module,
                folder,
                range: start..start + module.name.len(),
            })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::Location;

    #[test]
    fn a_name_leads_to_its_module() {
        let name = |module: Option<&'static BundledModule>| module.map_or("", |it| it.name);
        let types = ["cron", "File_line", "::apt::source", "Ini_setting", "file", "apt", "a::cron"];
        assert_eq!(
            types.map(|it| name(of_resource_type(it))),
            ["cron_core", "stdlib", "apt", "inifile", "", "", ""]
        );
        let functions = ["pick", "zip", "stdlib::to_toml", "create_ini_settings", "map", "", "apt"];
        assert_eq!(
            functions.map(|it| name(of_function(it))),
            ["stdlib", "stdlib", "stdlib", "inifile", "", "", ""]
        );
        let namespaces = ["apt", "Stdlib::Port", "terraform::apply", "facts::info", "aptitude"];
        assert_eq!(
            namespaces.map(|it| name(of_namespace(it))),
            ["apt", "stdlib", "terraform", "", ""]
        );
    }

    #[test]
    fn every_version_is_exact_and_only_the_replaced_modules_are_built_in() {
        let is_built_in =
            |it: &BundledModule| Location::built_in_modules().any(|name| name == it.name);
        assert!(
            MODULES.iter().chain(&REPLACED).all(|it| semver::Version::parse(it.version).is_ok())
        );
        assert!(!MODULES.iter().any(is_built_in) && REPLACED.iter().all(is_built_in));
    }
}

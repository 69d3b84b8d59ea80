//! The payloads of `run_container`, which run the program `docker` on the workstation.

use super::{KeptFiles, Payload};
use crate::model::{ContainerRun, random_token};

/// Docker reads no longer line of a file of variables.
const MAX_FILE_LINE: usize = 60 << 10;

/// Chooses the container's name. That of a step whose outcome is kept has one that a later run can
/// work out.
pub fn container_name(kept: Option<&KeptFiles>) -> String {
    format!("volley-{}", kept.map_or_else(random_token, |files| files.folder_token.clone()))
}

/// Returns whether a variable can be a line of Docker's `--env-file`. Any other has to pass through
/// the environment of `docker` itself.
pub fn fits_env_file(name: &str, value: &str) -> bool {
    name.len() + value.len() < MAX_FILE_LINE && !value.contains(['\n', '\r', '\0'])
}

/// Returns the payload that runs a container under this name, and waits for it to end.
pub fn run_container(run: &ContainerRun, name: &str) -> Payload {
    let mut payload = Payload { interactive: true, ..declare(run, name) };
    let script = &mut payload.body;
    let (in_file, inherited): (Vec<_>, Vec<_>) =
        run.environment.iter().partition(|(name, value)| fits_env_file(name, value));
    let file = String::from_iter(in_file.iter().map(|(name, value)| format!("{name}={value}\n")));

    script.code("_v_docker_run() {\n").print(file.as_bytes()).code(" | (\n");
    for (name, value) in &inherited {
        script.line("export @@", &[&format!("{name}={value}")]);
    }
    script
        .code(r#"exec docker run --name "$_v_name" --env-file /dev/stdin"#)
        .words(inherited.iter().map(|(name, _)| format!("--env={name}")))
        .words(run.volumes.iter().map(|(source, place)| format!("--volume={source}:{place}")))
        .words(run.ports.iter().map(|(host, inner)| format!("--publish={host}:{inner}")))
        .words(run.workdir.iter().map(|folder| format!("--workdir={folder}")))
        .words(["--", &run.image])
        .words(&run.command)
        .code("\n)\n}\n");

    let paths = run.volumes.iter().map(|(source, _)| source).filter(|it| it.starts_with('/'));
    script.code("set --").words(paths).code("\n").include(include_str!("run_container.sh"));
    payload
}

/// Returns the payload that ends the container of this name. It succeeds only once that has ended.
pub fn end_container(run: &ContainerRun, name: &str) -> Payload {
    let mut payload = declare(run, name);
    payload.body.include(include_str!("end_container.sh"));
    payload
}

fn declare(run: &ContainerRun, name: &str) -> Payload {
    let mut payload = Payload::new();
    payload.body.line("_v_name=@@ _v_remove=@@", &[&name, &if run.remove { "yes" } else { "" }]);
    payload
}

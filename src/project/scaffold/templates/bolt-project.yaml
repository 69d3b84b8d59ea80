# The project's own tasks and plans are named @NAME@::SOMETHING.
name: @YAML_NAME@

# Modules from the Forge (OWNER/NAME) or from git, for `volley module install`.
modules:@MODULES@

//! Checks a call of `run_container`, as far as its arguments are literal.

use super::Checker;
use super::puppet::CallSite;
use crate::plan::puppet::ContainerCall;
use crate::puppet::eval_error;

impl Checker<'_> {
    pub(super) fn check_container_call(&mut self, site: CallSite) {
        if site.call.has_splat() {
            return;
        }
        let ([image] | [image, _]) = &site.call.arguments[..] else {
            let msg = "run_container takes an image, and a hash of options";
            let error = eval_error(msg, site.function.usage_hint());
            return self.report(error.at(site.span), site.is_certain);
        };
        let definitions = self.runner.library.definitions(site.plan);
        let mut call = ContainerCall::default();
        let mut errors = Vec::new();
        if let Ok(constant) = definitions.constant(image) {
            errors.extend(call.set_image(&constant).err().map(|error| error.at(&image.span)));
        }
        for (key, place, value) in site.trailing_hash().unwrap_or_default() {
            if let Err(error) = ContainerCall::option_name(key) {
                errors.push(error.at(place));
            } else if let Ok(constant) = definitions.constant(value) {
                errors.extend(call.set_option(key, constant).err().map(|it| it.at(&value.span)));
            }
        }
        for error in errors {
            self.report(error, site.is_certain);
        }
    }
}

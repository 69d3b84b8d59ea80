//! Tests the language on the data in tests/puppet. The cases run in this process, since a plan
//! cannot catch an error in its own code, and each would otherwise take a run of its own.
//!
//! In those files a case is a line, with any indented lines under it. `! ` before it says that
//! Puppet refuses it, and a line `~ REASON` above it says that Volley differs.

mod fuzz;
mod oracle;
mod ranges;
mod unknown;

use std::cell::Cell;
use std::fs;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::{Declarations, Effect, Function, FunctionTable, Value, eval_error};
use super::{
    DefinitionSource, Definitions, Evaluator, Flow, FunctionCall, Host, Scope, SourceText, Stop,
};
use crate::model::{Error, Result, Source, Span, Target};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/puppet");

/// One piece of code from a data file, and what is expected of it.
struct Case {
    /// The file and the line, for a failure's message.
    place: String,
    code: String,
    /// Whether Puppet refuses the code.
    is_error: bool,
    /// Whether Volley is known to differ from Puppet.
    differs: bool,
}

fn cases(file: &str) -> Vec<Case> {
    let text = fs::read_to_string(format!("{DATA}/{file}.txt")).unwrap();
    let mut cases = Vec::<Case>::new();
    let mut differs = false;
    for (line, number) in text.lines().zip(1..) {
        if let Some(more) = line.strip_prefix("  ") {
            cases.last_mut().unwrap().code.extend(["\n", more]);
        } else if line.starts_with("~ ") {
            differs = true;
        } else if !line.is_empty() && !line.starts_with('#') {
            cases.push(Case {
                place: format!("{file}.txt:{number}"),
                code: line.strip_prefix("! ").unwrap_or(line).into(),
                is_error: line.starts_with("! "),
                differs: std::mem::take(&mut differs),
            });
        }
    }
    cases
}

fn expressions() -> Vec<Case> {
    let files = ["language", "types", "conversions", "functions", "stdlib"];
    files.iter().flat_map(|file| cases(&format!("cases/{file}"))).collect()
}

/// A host that has only a clock and the templates of the module `demo`.
#[derive(Default)]
struct Demo {
    calls: Cell<usize>,
}

/// The functions and type aliases of the module `demo`, in tests/puppet/modules.
struct Files;

impl DefinitionSource for Files {
    fn definition(&self, folder: &str, name: &str) -> Result<Option<Arc<Source>>> {
        Ok(name.strip_prefix("demo::").and_then(|name| read(folder, name, "pp")))
    }

    fn function_names(&self) -> Vec<String> {
        Vec::new()
    }
}

fn read(folder: &str, name: &str, ending: &str) -> Option<Arc<Source>> {
    let text = fs::read_to_string(format!("{DATA}/modules/demo/{folder}/{name}.{ending}")).ok();
    text.map(|text| Source::new(name, text))
}

impl Host for Demo {
    fn call_ruby<'a>(&'a self, call: super::RubyCall<'a>) -> LocalBoxFuture<'a, Flow> {
        unreachable!("the tests' modules have no Ruby, and so no {}", call.name)
    }

    fn functions(&self) -> &'static dyn Declarations {
        static CLOCK: FunctionTable<()> =
            FunctionTable::new(&[&[Function::new("Timestamp()", Effect::UsesWorkstation, ())]]);
        &CLOCK
    }

    fn call<'a>(&'a self, _: FunctionCall<'a>) -> LocalBoxFuture<'a, Flow> {
        Box::pin(async { Ok(Value::Timestamp(jiff::Timestamp::now())) })
    }

    /// Cuts long loops short as an interrupt would, since the fuzzer's may be of any length.
    fn check_running(&self) -> Result<()> {
        self.calls.update(|calls| calls + 1);
        if self.calls.get() < 2000 { Ok(()) } else { Err(eval_error("interrupted", "loop less")) }
    }

    fn current(&self, target: &Arc<Target>) -> Arc<Target> {
        target.clone()
    }

    fn conceal(&self, _: &Value) {}

    fn report_skipped(&self, _: &Span, _: &Error) {}

    fn template(&self, reference: &str) -> Result<Arc<Source>> {
        let name = reference.trim_start_matches("demo/").trim_end_matches(".epp");
        read("templates", name, "epp").ok_or_else(|| eval_error("no such template", "add it"))
    }
}

/// Evaluates the code with the variable `$given` set.
fn evaluate(definitions: &Definitions, code: &str, given: Value) -> Result<Value> {
    let program = SourceText::whole(&Source::new("case", code)).program()?;
    let host = Demo::default();
    let scope = Scope::default();
    scope.set("given", given);
    let evaluator = Evaluator { definitions, host: Some(&host), depth: 0 };
    evaluator.block(&program.statements, &scope).now_or_never().unwrap().or_else(Stop::returned)
}

/// Runs the test on a stack as large as the one that the command line gives the evaluator.
fn on_a_large_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(128 << 20).spawn(test).unwrap().join().unwrap();
}

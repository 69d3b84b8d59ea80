//! The results of tests as JUnit XML, with one suite for each file.

use super::{TestReport, masked_errors, tally};
use crate::output::markup::escape;
use crate::plan_test::{TestResult, Verdict};

pub fn document(report: &TestReport) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites {}>\n", totals(&report.results));
    for (file, results) in report.by_file() {
        let file = escape(&file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(results));
        xml.extend(results.iter().map(|result| test_case(report, &file, result)));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

/// Returns the attributes that count some tests.
fn totals(results: &[TestResult]) -> String {
    format!(
        r#"tests="{}" failures="{}" errors="{}" time="{:.3}""#,
        results.len(),
        tally(results, Verdict::Failed),
        tally(results, Verdict::Invalid),
        results.iter().map(|result| result.duration.as_secs_f64()).sum::<f64>()
    )
}

/// Returns the element of one test. `file` is escaped already.
fn test_case(report: &TestReport, file: &str, result: &TestResult) -> String {
    let start = format!(
        r#"    <testcase classname="{file}" name="{}" file="{file}" line="{}" time="{:.3}""#,
        escape(&result.name),
        result.line,
        result.duration.as_secs_f64()
    );
    let errors = masked_errors(result);
    let Some(first) = errors.first() else { return start + "/>\n" };
    let element = if result.verdict == Verdict::Failed { "failure" } else { "error" };
    format!(
        "{start}>\n      <{element} type=\"{}\" message=\"{}\">{}</{element}>\n    </testcase>\n",
        escape(first.kind.as_str()),
        escape(&first.msg),
        escape(&report.details(result).text())
    )
}

//! The shapes that lines of output have. Each is common to many programs, and none asks which program printed a line.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// Classes are ASCII only, which compiles and runs far faster.
pub fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the digest's patterns are constants")
}

pub struct Shape(LazyLock<Regex>);

impl Shape {
    pub fn fits(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }

    /// The first part of `text` that has this shape.
    pub fn find<'a>(&self, text: &'a str) -> Option<&'a str> {
        text.get(self.0.find(text.as_bytes())?.range())
    }
}

/// Defines a shape as a list of alternatives.
macro_rules! shape {
    ($(#[$doc:meta])* $name:ident: $($alternative:expr),+ $(,)?) => {
        $(#[$doc])*
        pub static $name: Shape = Shape(LazyLock::new(|| compile(&[$($alternative),+].join("|"))));
    };
}

shape! {
    /// A time stamp, and the job and step that a CI log puts before it.
    STAMP:
    r"^(?:[^\t]+\t[^\t]+\t)?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?:?(?:\s|$)",
    r"^(?:[A-Z][a-z]{2} +\d+ )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M)?(?:(?: [\w.-]+)? [\w.-]+\[\d+\]:)?(?: |$)",
    r"^\[[^\]]*\d:\d\d:\d\d[^\]]*\]:?(?: |$)",
    r"^\[ *\d+\.\d+s?\](?: |$)",
    r"^\d{10}(?:\.\d+)?(?: |$)",
}

shape! {
    /// The name of the service, package or build step that printed the line.
    SOURCE:
    r"^[a-zA-Z][\w.-]+ +\|(?: |$)",
    r"^#\d+ \d+\.\d+(?: |$)",
    r"^\[[\w@./: -]+\]:?(?: |$)",
    r"^[a-z@][\w@/-]*:[a-z][a-z0-9:-]*:(?: |$)",
    r"^[\w@-]+/[\w/-]+ (?:build|test|lint|dev|start|check|typecheck)[\w:-]*:(?: |$)",
    r"^(?:remote:|==\d+==)(?: |$)",
}

shape! {
    /// A prefix that stands on each line of one long message.
    MARGIN: r"^\[(?:ERROR|error|INFO|info)\](?: |$)", r"^[a-z]+ (?:error|ERR!)(?: |$)", r"^(?:│|┃)(?: |$)",
}

shape! {
    /// Words that make a bracket a verdict, and not a name.
    VERDICT_WORD: r"(?i)\b(?:err|error|fatal|crit|critical|alert|emerg|severe|notice|fail|failed|warn|warning|info|debug|ok|run|pass|passed)\b",
}

shape! {
    /// A test that passed or was skipped.
    PASS:
    r"^(?:✓|✔|√|\[\+\]|\(pass\))",
    r"^(?:ok|PASS|PASSED|SKIP|SKIPPED|XFAIL)(?:[\s:]|$)|^Passed \S+ \[",
    r"[^t] (?:ok|OK)$",
    r"^(?:--- (?:PASS|SKIP))",
    r"^\[ *(?:OK|PASS|PASSED|SKIPPED) *\]",
    r"(?:\.\.\.? ?(?:ok|OK|Passed|ignored|skipped)|[ :](?:PASSED|PASS|SKIPPED|XFAIL|UP-TO-DATE|NO-SOURCE))(?: +[\[(\d][^a-z]*(?:m?s|sec)?[\])]?)?[ :|]*$",
    r"\.\.\. +Passed ",
}

shape! {
    PROGRESS:
    r"^(?:=== (?:RUN|CONT|PAUSE|NAME)|# Subtest:|\[ *(?:RUN|-{2,}|=+) *\])",
    r"^(?:Compiling|Checking|Downloading|Downloaded|Collecting|Installing|Fetching|Requirement already) (?:[^.:]|[.:]\w)*$",
    r"^(?:\[ *\d+(?:%|/\d+)\] [A-Z]|Start +\d+: |##\[(?:end)?group\]|\[command\])",
    r"^\S+ [.sxFE]+ +\[ *\d+%\]$",
    r"^[.sxFE]{4,}(?: +[\[\d].*)?$",
}

shape! {
    /// A line of quoted source, with its number.
    SOURCE_LINE: r"^(?:>|❯)? *\d+ *(?:\||│|:  )", r"^> {3,}\S",
}

shape! {
    /// Announces a stack whose error comes after it.
    TRACE: r"^Traceback\b", r" Traceback \(most recent call last\)\W*$",
}

shape! {
    /// Joins the parts of one cause.
    LINK: r"^(?:The above exception|During handling of|[Ss]tack ?(?:back)?trace:|stack traceback:|goroutine \d+ \[)",
}

shape! {
    /// Points at the place of the line before it.
    ARROW: r"^(?:-->|┌─|╭─+\[|╭▸|,-\[) ?\S+:\d",
}

shape! {
    /// A frame of a stack, or a place with no message.
    FRAME:
    r"^at \S.*(?:[:(]\d+|\)$|line \d+)",
    r#"^File "[^"]+", line \d+"#,
    r"^#\d+ +(?:0x|/|\{main|\S+\(\d+\))",
    r"^\d+: +(?:0x[0-9a-f]+ - )?(?:<.*|\S+|\S+::.*)$",
    r"^(?:from|In file included from) \S+:\d+",
    r"^(?:❯|#) (?:\S+ )?\S+:\d+(?::\d+|:in .*)?$",
    r"^\S+:\d+:? ?in [^:]*(?:::[^:]+)*$",
    r"^\S+\.\w+:\d+(?::\d+)?:?(?: \+0x[0-9a-f]+| (?:\w+(?:Error|Exception)|Failed)| +(?:required|instantiated) (?:from|by) .*)?$",
    r"^(?:at|by) 0x[0-9A-F]+",
    r"^(?:In|on) \S+ line \d+",
    r"^(?:panic|[\w./]+\.[\w.(*)]+)\((?:0x|\{|\.\.\.|\))\S*(?: \S+)*$",
    r"^(?:\.\.\. \d+ (?:more|common)|created by \S+)",
}

shape! {
    /// A place that stands before its error, and not after it.
    LEADING_PLACE: r"^(?:File |In \S+ line|\S+:\d+:?$|\S+:\d+:\d+: +required)",
}

shape! {
    /// Code that the user did not write.
    LIBRARY:
    r"node_modules|site-packages|dist-packages|/lib/python\d|<frozen |<string>|/include/c\+\+/|^/usr/bin/\w+:\d|\bnode:|\(internal/|\(native\)|\(<anonymous>\)",
    r"/rustc/|\.cargo/registry|\.rustup/|/usr/(?:lib|include|share|local/(?:go|lib))|/go/pkg/mod|/src/(?:runtime|testing|reflect)/",
    r"/gems/|/lib/ruby/|<internal:|/vendor/|sysdeps/|\.\./csu/|libsanitizer|\blibc[._]|\b_start\b|__interceptor",
    r"^at (?:java|javax|jdk|sun|kotlin|kotlinx|scala|clojure|junit|System|Microsoft|Xunit|NUnit)\.",
    r"^at (?:\S+/)?org\.(?:junit|gradle|apache|springframework|testng|opentest4j|codehaus|jetbrains|assertj)\.",
    r"^\d+: |^[\w./(*)]+\(.*\)$|^\.\.\. \d|^created by ",
}

shape! {
    /// A file with a line number, anywhere in a line.
    PLACE: r"\w\.[a-zA-Z]\w*(?::\[?\d+|\(\d+[,)]|.?,? line \d+| \d+:\d)", r"^\d+:\d+:? ", r"(?:Makefile|Dockerfile):\d",
}

shape! {
    /// A message that begins with its place, as compilers and linters write it.
    DIAGNOSTIC:
    r"^(?:[\w.]+: )?(?:[A-Z]:)?[^\s:]*[\w\]]\.[a-zA-Z]\w*(?::\d+(?:[:.]\d+(?:-\d+)?)?:? ?|\(\d+(?:,\d+)*\) ?:|:\[\d+,\d+\]) +\S",
    r"^(?:Makefile|Dockerfile):\d+:? \S",
    r"^\d+:\d+:? +(?:[a-zA-Z]|✖|×)",
    r"^\S+: (?:line )?\d+: \S",
}

shape! {
    /// A place with a column, which a logger never gives.
    COLUMN: r":\d+:\d", r"\d,\d+[)\]]",
}

shape! {
    WARNING:
    r"^\W*(?:(?:\w+ )?(?:WARN|WARNING)\b|(?:[a-z]+ )?warn |(?:PHP )?(?:[Ww]arning|Deprecated|Notice)(?:\[[^\]]*\]| \w+)?:|\[warn|w: |W: |⚠)",
    r"^\S+(?: -)? +(?:[Ww]arning\b|\w+Warning:|\[warning\]|⚠)",
    r"^not ok .*# (?:TODO|SKIP)|Failed \(TODO\)",
    r"^\(node:\d+\) ",
}

shape! {
    /// A checker's finding, which is an error even where it calls itself a warning.
    ALARM: r"Sanitizer: |^WARNING: DATA RACE",
}

shape! {
    /// A remark on the cause before it.
    NOTE: r"^(?:= )?(?:[Nn]ote|[Hh]elp|[Hh]int|HINT|DETAIL|Detail|Reason|STATEMENT):", r"^\S+:\d+: +note: ",
}

shape! {
    /// Advice that comes with every failure.
    BOILERPLATE:
    r"RUST_BACKTRACE|^For more information|^Use -v|^Omitting \d+ identical|^> Run with --|^> Get more help|^\* Try:",
    r"^A complete log of this run|^To see the full stack trace|^Re-run \w+ using|^(?:-> )?\[Help \d\]|^Node\.js v\d",
    r"^\S+: (?:In (?:member )?function|At top level)|^help: for further|^= help: for further|^(?:⎯){3,}\[\d",
}

shape! {
    /// Says that something failed, but only as the result of a cause elsewhere.
    SUMMARY:
    r"^\S*make(?:\[\d+\])?: \*\*\* .*(?:Error \d+|Waiting for.*)$",
    r"(?i:\bexit(?:ed)? (?:with )?(?:non-zero )?(?:exit )?(?:code|status):? ?\(?\d+\)?\.?$|returned \d+ exit status)",
    r"(?i:^\W*(?:\w+ )?(?:build|compilation|tests?|run) (?:failed|failure|stopped|aborted|terminated)(?:$|[^ ]| [^a]| a[^t]))",
    r"^error: (?:could not compile|aborting due to|test run failed|test failed|\d+ targets? failed)",
    r"(?i:^\W*(?:[a-z]+:? +){0,3}(?:\d+ [a-z]+[,;] +)*\d+ (?:tests? |examples? )?(?:failed|failing|failures?|errors?|problems?|offenses?|issues?)(?:[,;.:!]|$| +(?:[(|]|in |generated|found|out of|TESTS?)))",
    r"^(?:test result: |Tests run: \d+, Failures: \d+, Errors: \d+, Skipped: \d+$|Tests: +\d|\d+% tests passed|FAILED \(|FAILURES!|Failed! )",
    r"^FAIL(?:$|\t)|^(?:[Ff]ailures|[Ff]ailed (?:tests|examples)|Errors):$|^Lifecycle script|^\W*ELIFECYCLE",
}

shape! {
    /// Names a test or a step that failed. What went wrong follows.
    TITLE:
    r"^(?:--- FAIL|not ok\b|FAIL\b|FAILED\b|\[ *FAIL(?:ED)? *\]|\(fail\)|\[-\] |Failed \S+ \[|(?:Failure|Error):$)",
    r"^(?:✗|✘|✕|✖|×|●|⨯|❌) ",
    r"^\d+\) \S",
    r"^_{2,} .* _{2,}$",
    r"^-{4} .* stdout -{4}$",
    r"^ERROR: \w+ \(\S+\)",
    r"^(?:FAIL|ERROR) in \(",
    r"^(?:# +)?Failed test\b",
    r"^(?:\* What went wrong|Failed example):",
    r"^(?:-- |── )(?:[A-Z ]+ -{5,}|Failure|Error)",
    r"(?: FAILED| \[FAIL\]|\.\.\. (?:FAIL|ERROR)|<<< (?:FAILURE|ERROR)!|\*\*\* FAILED \*\*\*)(?: +[\[(].*)?$",
    r"\*\*\*(?:Failed|Exception|Timeout)",
}

shape! {
    /// A heading between rules.
    SECTION: r"^(?:={3,}|-{4,}|!{3,}|(?:⎯){3,}) .* (?:={3,}|-{4,}|!{3,}|(?:⎯){3,})$",
}

shape! {
    /// The level of a logger's line. The first one in the line counts.
    LEVEL:
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|LOG|WARN|WARNING|ERROR|SEVERE|CRITICAL|CRIT|ALERT|EMERG|FATAL|PANIC|DBG|INF|WRN|ERR|FTL)\b",
    r#"(?:level|severity|lvl)"?[=:] ?"?\w+"#,
    r"\[(?:debug|info|notice|warn|error|crit|alert|emerg)\]",
    r"^(?:[IWEF]\d{4} \d|(?:info|debug|dbug|fail|crit): )",
}

shape! { FATAL_LEVEL: r"(?i)fatal|ftl|crit|panic|emerg|alert|60$|^F\d" }
shape! { ERROR_LEVEL: r"(?i)err|severe|fail|50$|^E\d" }

shape! {
    /// States an error outright.
    ERROR:
    r"(?:^\W*|: +|\] ?|\d\) | - )(?:(?i:fatal|internal|parse|syntax|runtime|type|compile|uncaught|unhandled|PHP|CMake|configuration) )*(?:[Ee]rror|ERROR|[Ff]atal|FATAL)(?: ?\[[^\]]+\]| [A-Z]+-?\d+| \(\w+\))?(?::|!| in | at | on | near | during | while )",
    r"^##\[error\]|^::error\b|^[eE]: |^error\s|^\S+\s+error\s\s|^\S+==ERROR|^\*\* \(|^! [A-Z\[]|^\W*ERR_\w+ |\[ERROR\] [A-Z].*\[plugin",
    r"(?:^\W*|: +|\] |Uncaught |Unhandled exception\. )[\w.:$\\]*(?:Error|Exception|Failure|Fault)(?: \[\w+\])?(?::\s|:?$| at )",
    r"^(?:[a-z_]\w*\.)+[A-Z]\w+: \S",
    r"^(?:Exception in thread|Unhandled [Ee]xception|Uncaught |panic: |Panic|terminate called|KeyboardInterrupt|SystemExit)",
    r"\bpanicked at |\b[Aa]ssertion\b.*\bfailed\b|^Failed asserting|:FAIL:|^ASSERT(?:ION)? FAILED|Test Failed at |^Failure/Error:",
    r"Segmentation fault|\bSIG(?:SEGV|ABRT|BUS|ILL|FPE)\b|core dumped|Bus error|Floating point exception|\bKilled(?:$|  )|\bAborted$",
    r"undefined reference to|multiple definition of|^Undefined symbols|: command not found|: \*\*\* |^CONFLICT \(",
    r"\S at \S+ line \d+(?:\.$|, )|:in .*: .*\([\w:]+\)$|^Invalid (?:read|write|free)|uninitialised value|definitely lost in",
    r"^(?:\^-*\^? )?[A-Z]{1,4}\d{3,4}(?: \(\w+\))?:? [^\d\s]",
}

shape! {
    /// A deeper cause of the error before it.
    CHAIN: r"^(?:Caused by|caused by|\[cause\]|Because|---> |what\(\):|╰─▶|├─▶)",
}

shape! {
    /// What a check wanted or got.
    EVIDENCE:
    r"(?i)^\W*(?:expect|received|actual|left\b|right\b|got\b|want|but (?:was|got|found)|found\b|required:|assert|which is|value of|with expansion|message:|symbol:|to (?:be|equal|contain)\b)",
    r"^[-+](?:\s.*)?[^\s+-]",
    r"^(?:--- \S|@@ -\d|Diff in )",
    r"^(?:REQUIRE|CHECK)\w*\(| (?:!=|!==) ",
}

shape! {
    /// Words of trouble, in a line that does not call itself an error.
    COMPLAINT:
    r"(?i)\b(?:errors?|fail(?:s|ed|ure)?|fatal|cannot|can't|could ?n[o']t|unable to|not found|no such|denied|refused|rejected|invalid|illegal|unknown|unrecognized|unexpected|undefined|unresolved|unsupported|unbound|missing|timed out|out of memory|no space left|already (?:in use|exists)|does ?n[o']t (?:exist|match)|not (?:permitted|allowed|defined|installed|set|met)|no matching|conflicts?|mismatch|exceeded|forbidden|unauthorized|violates|corrupt|would reformat|must be|is required|bad|broken|wrong|aborted|aborting|crashed|too (?:many|long|large|few)|differs?|overflow|insufficient|unreachable|unavailable|duplicate|malformed|incompatible|incorrect|deadlock|vulnerabilit(?:y|ies)|violation|expired|out of (?:range|bounds|date|sync)|(?:is|are|was|did|has) ?n[o']t|not an?|no (?:rule|module|match|route|space)|expected)\b",
}

shape! {
    /// A linter's finding on style, which fails a run but matters less than its errors.
    MINOR: r"\d: (?:[CRW]\d{3,4}\b|[CRW]: )", r"\((?:info|style|warning)\):",
}

shape! {
    /// A complaint in the way of Unix: after the program's name, or with the system's own words for the reason.
    SYSTEM_COMPLAINT:
    r"^[a-z/][\w./-]+: \S",
    r"No such file or directory|Permission denied|Connection refused|No space left on|[Aa]ddress already in use",
}

shape! {
    /// The heading of a part that lists what did not fail, though it may quote errors.
    HARMLESS_PART: r"^=+ (?:PASSES|XFAILURES|warnings summary) =+$", r"^Pending:(?: \(|$)",
}

shape! {
    /// Only a file's name.
    FILE: r"^(?:FILE: )?\S*\w\.[a-zA-Z]\w*$",
}

//! Asks the user, through the host, for what the gate holds back.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

use rmcp::model::{
    CallToolResponse, ElicitRequest, ElicitRequestParams, InputRequest, InputRequiredResult, ServerRequest,
};
use serde_json::{Value, json};
use waitfold_core::error::Context;
use waitfold_core::policy::{Leave, Need, Policy};
use waitfold_core::{Error, Result};
use waitfold_sys::{lock, random_id};
use waitfold_wait::{config, gate};

use super::tool::{self, ToolCall};

const QUESTION: &str = "leave";
/// More than this would not be read, and nothing may be left out of a question.
const LONGEST_QUESTION: usize = 2000;
const REMEMBERED: usize = 1024;

/// Needs by a key, in this process only, since an agent can write to the store.
#[derive(Default)]
pub struct Memory(Mutex<VecDeque<(String, Vec<Need>)>>);

impl Memory {
    pub fn put(&self, key: &str, needs: &[Need]) {
        if !needs.is_empty() {
            let mut entries = lock(&self.0);
            entries.truncate(REMEMBERED);
            entries.push_front((key.into(), needs.into()));
        }
    }

    pub fn get(&self, key: &str) -> Vec<Need> {
        lock(&self.0).iter().find(|(known, _)| known == key).map(|(_, needs)| needs.clone()).unwrap_or_default()
    }

    fn take(&self, key: &str) -> Option<Vec<Need>> {
        let mut entries = lock(&self.0);
        let position = entries.iter().position(|(known, _)| known == key)?;
        entries.remove(position).map(|(_, needs)| needs)
    }
}

fn question(needs: &[Need]) -> Option<ElicitRequestParams> {
    let mut listed = HashSet::new();
    let wishes = needs.iter().map(|need| format!("\n- {}", need.describe()));
    let wishes: String = wishes.filter(|wish| listed.insert(wish.clone())).collect();
    let has_command = needs.iter().any(|need| matches!(need, Need::Command(_) | Need::Verify(_)));
    let reach = if has_command { "\nLeave for a command covers it with further arguments too." } else { "" };
    let message = format!("The agent wants waitfold to do this outside its sandbox:{wishes}{reach}");
    // Codex selects the first choice, and a stray Enter must give no leave.
    let choice = json!({"type": "string", "title": "Allow", "enum": ["no", "once", "always"]});
    let schema = json!({"type": "object", "properties": {"allow": choice}, "required": ["allow"]});
    let form = json!({"mode": "form", "message": message, "requestedSchema": schema});
    serde_json::from_value(form).ok().filter(|_| message.len() <= LONGEST_QUESTION)
}

impl ToolCall {
    pub fn policy(&self) -> Result<Policy> {
        let mut policy = gate::policy(&self.server.app, &self.server.places)?;
        self.granted.iter().for_each(|need| policy.grant(need));
        Ok(policy)
    }

    /// Gets leave for `needs`, or fails with `refusal`. Newer hosts are asked by the reply that this gives, and then
    /// make the call again.
    pub async fn ask_leave(&mut self, needs: Vec<Need>, refusal: Error) -> Result<Option<CallToolResponse>> {
        let elicitation = self.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        let has_forms = elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        let question = question(&needs).filter(|_| has_forms && !needs.is_empty()).ok_or(refusal.clone())?;
        let refusal = Error::new(format_args!("the host was asked, and gave no leave. {refusal}"));
        if self.has_asked {
            return Err(refusal);
        }
        self.has_asked = true;
        if tool::has_rounds(&self.context) {
            let key = random_id(24);
            self.server.questions.put(&key, &needs);
            let requests = [(QUESTION.into(), InputRequest::Elicitation(ElicitRequest::new(question)))];
            return Ok(Some(CallToolResponse::InputRequired(InputRequiredResult::new(
                Some(requests.into()),
                Some(key),
            ))));
        }
        let answer = tokio::select! {
            answer = self.context.peer.send_request(ServerRequest::ElicitRequest(ElicitRequest::new(question))) => answer.ok(),
            () = self.context.ct.cancelled() => None,
        };
        self.accept(needs, &json!(answer)).and_then(|is_given| if is_given { Ok(None) } else { Err(refusal) })
    }

    /// Takes in the user's answer, where this call repeats one that `ask_leave` replied to.
    pub fn hear_answer(&mut self, key: Option<&str>, answers: Option<&rmcp::model::InputResponses>) -> Result<()> {
        let Some(needs) = key.and_then(|key| self.server.questions.take(key)) else { return Ok(()) };
        self.has_asked = true;
        answers.and_then(|answers| answers.get(QUESTION)).map_or(Ok(()), |answer| self.accept(needs, answer).map(drop))
    }

    /// A host that accepts a form by itself leaves it empty, which gives no leave.
    fn accept(&mut self, needs: Vec<Need>, answer: &Value) -> Result<bool> {
        match answer["content"]["allow"].as_str().filter(|_| answer["action"] == "accept") {
            Some("once") => {}
            Some("always") => {
                let mut leave = Leave::default();
                needs.iter().for_each(|need| leave.grant(need));
                config::change_leave(&self.server.app.env, &leave, false).context(|| "cannot keep the leave")?;
            }
            _ => return Ok(false),
        }
        self.granted.extend(needs);
        Ok(true)
    }
}

/** @import {Approval, Scene} from "./types.js" */
import { actionButtons } from "./actions.js";
import { h } from "./dom.js";
import { commandLine, duration, ids } from "./format.js";
import { emptyNote, jobLink, panel } from "./parts.js";

/** The whole command is shown, since that is what is being approved. @param {Approval} approval */
function approvalRow(approval) {
  const { job } = approval;
  const expiry = `expires in ${duration(Date.parse(approval.expires_at) - Date.now())}`;
  const count = approval.last_id - approval.first_id + 1;
  const others = count > 1 && `the first of ${count} jobs, whose commands may differ`;
  const origin = [others, job.user, job.via && `via ${job.via}`, job.needs, `rule: ${approval.rule}`, expiry];
  return h(
    "div.approval",
    { "data-key": ids(approval) },
    jobLink(ids(approval), { "data-row": true }),
    h(
      "div",
      {},
      h("div", {}, job.name && h("b", {}, `${job.name} `), h("code", {}, commandLine(job))),
      h("div.muted", {}, origin.filter(Boolean).join(" · ")),
    ),
    actionButtons(["approve", "reject"], ids(approval)),
  );
}

/** @param {Approval[]} approvals @param {number} most */
export function approvalsPanel(approvals, most) {
  const more = approvals.length > most && h("a", { href: "#/approvals" }, "See all");
  const none = emptyNote("Nothing waits for approval", "Jobs that match an `[[approval]]` rule are held here.");
  return panel("Approvals", more, approvals.length ? approvals.slice(0, most).map(approvalRow) : none);
}

/** @param {Scene} scene */
export async function approvalsView({ approvals }) {
  return [approvalsPanel(approvals, Infinity)];
}

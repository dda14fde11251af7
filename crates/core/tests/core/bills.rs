//! Bills in each shape that the providers give, beside calls whose cost is known.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Decimal128Type;
use runlake_core::ops::reconcile::{Bills, ReconcileOptions, Reconciliation, reconcile};

use crate::lake::*;
use crate::records::*;

const DAY: i64 = 86_400;
const MIDNIGHT: i64 = MORNING - MORNING % DAY;

/// On 20, 21 and 22 July, Claude Haiku 4.5 and GPT-5 each get one, two and three calls. One of Haiku costs $0.10 for its
/// input and $0.05 for its output, and one of GPT-5 $0.125 and $0.10.
fn lake() -> Lake {
    let mut records = Vec::new();
    for day in 0..3 {
        for call in 0..=day {
            let seconds = MORNING + day * DAY;
            let usage = json!({"input_tokens": 100_000, "cache_read_input_tokens": 0, "output_tokens": 10_000});
            let id = format!("0123456789abcdef{day}x{call}");
            records.push(json!({"timestamp": time(seconds), "response": {"type": "message", "id": format!("msg_{id}"), "model": "claude-haiku-4-5-20251001", "usage": usage}}));
            let mut response = chat(
                format!("chatcmpl-{id}"),
                "gpt-5-2025-08-07",
                seconds,
                100_000,
                10_000,
            );
            response["usage"]["prompt_tokens_details"] = json!({"cached_tokens": 0});
            records.push(response);
        }
    }
    Lake::of(records)
}

fn beside(lake: &Lake, bills: &[String]) -> runlake_store::Result<Reconciliation> {
    let files = Vec::from_iter(
        bills
            .iter()
            .enumerate()
            .map(|(number, bill)| lake.write(format!("bill-{number}"), bill)),
    );
    reconcile(
        &lake.store.view()?,
        Bills::read(&files)?,
        &ReconcileOptions::default(),
        |_| true,
    )
}

/// The dollars of the two sides, and then those that are unseen, of rates, not of tokens, flagged, not billed and unexplained.
fn sums(found: &Reconciliation) -> [f64; 8] {
    let batch: RecordBatch = found.to_batch().unwrap();
    [
        "billed",
        "cost",
        "unseen",
        "rate",
        "not_tokens",
        "flagged",
        "not_billed",
        "unexplained",
    ]
    .map(|name| {
        let column = batch[&format!("{name}_usd")[..]].as_primitive::<Decimal128Type>();
        (column.values().iter().sum::<i128>() as f64 / 1e3).round() / 1e6
    })
}

/// A fifth off. Four calls on 23 July never reached the store, and on the 21st a search cost $2.
const CALLS: [f64; 4] = [1.0, 2.0, 3.0, 4.0];

fn anthropic_page(days: std::ops::Range<usize>, has_more: bool) -> String {
    let periods = days.map(|day| {
        let result = |kind: &str, cents: f64| json!({"currency": "USD", "amount": format!("{cents}"), "model": "claude-haiku-4-5", "cost_type": "tokens", "token_type": kind});
        let mut results = vec![result("uncached_input_tokens", 8.0 * CALLS[day]), result("output_tokens", 4.0 * CALLS[day])];
        if day == 1 {
            results.push(json!({"currency": "USD", "amount": "200", "model": null, "cost_type": "web_search", "description": "Web Search Usage"}));
        }
        json!({"starting_at": time(MIDNIGHT + day as i64 * DAY), "results": results})
    });
    json!({"data": Vec::from_iter(periods), "has_more": has_more}).to_string()
}

fn rows(header: &str, row: impl Fn(usize, f64) -> String, last: &str) -> String {
    let rows = CALLS
        .into_iter()
        .enumerate()
        .map(|(day, calls)| row(20 + day, calls));
    format!("{header}\n{}\n{last}\n", Vec::from_iter(rows).join("\n"))
}

#[test]
fn a_discount_a_missing_day_and_an_extra_charge_are_told_apart_in_every_shape() {
    let lake = lake();
    let console = rows(
        "usage_date_utc,model,workspace,token_type,cost_usd,list_price_usd,cost_type",
        |day, calls| {
            format!(
                "2026-07-{day},Claude Haiku 4.5,--,input_no_cache,{:.2},{:.2},token\n2026-07-{day},Claude Haiku 4.5,--,output,{:.2},{:.2},token",
                0.08 * calls,
                0.1 * calls,
                0.04 * calls,
                0.05 * calls
            )
        },
        "2026-07-21,--,--,--,2.00,2.00,web_search",
    );
    let finance = rows(
        "July\n\nDate;Model;Cost USD",
        |day, calls| {
            format!("{day} Jul 2026;Haiku\u{a0}4.5;{:.2} $", 0.12 * calls).replace("0.", "0,")
        },
        "21 Jul 2026;Support;2,00 $\nTotal;;3,20 $",
    );
    let shapes = [
        vec![anthropic_page(0..4, false)],
        vec![anthropic_page(2..4, false), anthropic_page(0..2, true)],
        vec![anthropic_page(0..2, true) + &anthropic_page(2..4, false)],
        vec![console.clone(), console],
        vec![finance],
    ];
    for bills in shapes {
        let found = beside(&lake, &bills).unwrap();
        assert_eq!(
            sums(&found),
            [3.2, 0.9, 0.48, -0.18, 2.0, 0.0, 0.0, 0.0],
            "{bills:?}\n{found}"
        );
        assert!(
            found
                .to_string()
                .contains("model = \"claude-haiku-4-5-20251001\"\n  factor = 0.8\n"),
            "{found}"
        );
        let notes = found.notes().join("\n");
        assert!(
            notes.contains("6 calls ($1.35)") && !notes.contains("one page"),
            "{notes}"
        );
    }
}

#[test]
fn openais_quantities_show_the_rate_on_a_day_with_calls_that_were_never_seen() {
    // Three calls at nine tenths, of which the store has one.
    let result = |kind: &str, usd: f64, thousands: i64| {
        json!({"object": "organization.costs.result", "amount": {"value": usd, "currency": "usd"},
        "line_item": format!("gpt-5-2025-08-07, {kind}"), "quantity": thousands, "quantity_unit": "1000_tokens"})
    };
    let period = json!({"start_time": MIDNIGHT, "results": [result("input", 0.3375, 300), result("output", 0.27, 30)]});
    let page = json!({"object": "page", "has_more": false, "data": [period]}).to_string();
    let costs = format!(
        "start_time,end_time,start_time_iso,amount_value,amount_currency,line_item\n{MIDNIGHT},0,,0.6075,usd,\"gpt-5-2025-08-07, input\"\n{MIDNIGHT},0,,0E-6176,usd,\n"
    );
    let usage = format!(
        "start_time,end_time,start_time_iso,model,num_model_requests,input_tokens,input_cached_tokens,output_tokens\n{MIDNIGHT},0,,gpt-5-2025-08-07,3.0,300000.0,0.0,30000.0\n"
    );
    let lake = lake();
    for bills in [
        vec![page.clone()],
        vec![page, usage.clone()],
        vec![costs.clone(), usage],
    ] {
        assert_eq!(
            sums(&beside(&lake, &bills).unwrap()),
            [0.6075, 0.225, 0.405, -0.0225, 0.0, 0.0, 0.0, 0.0],
            "{bills:?}"
        );
    }
    // One amount alone cannot say which it is.
    assert_eq!(sums(&beside(&lake, &[costs]).unwrap())[7], 0.3825);
}

#[test]
fn the_suggested_factor_leaves_no_difference_of_rates() {
    let lake = lake();
    let bills = [anthropic_page(0..4, false)];
    let text = beside(&lake, &bills).unwrap().to_string();
    lake.write(
        "store/settings.toml",
        &text[text.find("[[prices]]").unwrap()..],
    );
    lake.rebuild();
    let found = beside(&lake, &bills).unwrap();
    assert_eq!(sums(&found), [3.2, 0.72, 0.48, 0.0, 2.0, 0.0, 0.0, 0.0]);
    assert!(!found.to_string().contains("factor"));
}

#[test]
fn a_day_that_the_bill_lacks_and_an_unpriced_model_are_shown_in_full() {
    let lake = lake();
    lake.add(
        "more.jsonl",
        [chat(
            "chatcmpl-0123456789abcdefzz",
            "gpt-unheard-9",
            MORNING,
            1_000,
            100,
        )],
    );
    let bill = "day,model,amount\n2026-07-20,gpt-5,0.225\n2026-07-22,gpt-5,0.675\n2026-07-20,gpt-unheard-9,1.5\n";
    assert_eq!(
        sums(&beside(&lake, &[bill.into()]).unwrap()),
        [2.4, 1.35, 0.0, 0.0, 0.0, 1.5, -0.45, 0.0]
    );
}

#[test]
fn a_bill_without_models_is_set_beside_whole_days() {
    let bill = format!(
        "start_time,amount_value\n{MIDNIGHT},0.225\n{},0.45\n",
        MIDNIGHT + DAY
    );
    assert_eq!(
        sums(&beside(&lake(), &[bill]).unwrap()),
        [0.675, 0.675, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    );
}

#[test]
fn what_is_amiss_with_a_file_is_named() {
    let lake = lake();
    assert!(
        beside(&lake, &[anthropic_page(0..2, true)])
            .unwrap()
            .notes()[0]
            .contains("one page of several")
    );
    let refused = [
        (
            "All amounts in SGD\nday,model,cost\n2026-07-20,gpt-5,1\n".into(),
            "in SGD",
        ),
        (
            "day,model,cost,Currency Code\n2026-07-20,gpt-5,1,RON\n".into(),
            "in RON",
        ),
        (
            "day,end date,model,cost\n2026-07-01,2026-07-31,gpt-5,1\n".into(),
            "several days",
        ),
        (anthropic_page(0..2, false).replace("USD", "EUR"), "in EUR"),
        ("day,model,Cost (€)\n2026-07-20,gpt-5,1\n".into(), "in EUR"),
        ("day,model,cost\n2026-07-20,gpt-5,£1\n".into(), "in GBP"),
        (
            "day,model,cost\n01/07/2026,gpt-5,1\n".into(),
            "could be swapped",
        ),
        (
            "day,model,cost\n2026-07-20,gpt-5,1\n2026-07-21,gpt-5,tbd\n".into(),
            "`tbd` in line 3",
        ),
        (
            "day,model,cost\n2026-07-20,gpt-5,1\n,gpt-5,7\n".into(),
            "line 3 has an amount and no day",
        ),
        (
            "day,model,tokens\n2026-07-20,gpt-5,1\n".into(),
            "is an amount",
        ),
        (
            "usage_date_utc,model_version,usage_output_tokens\n2026-07-20,claude-haiku-4-5,1\n"
                .into(),
            "name the cost report too",
        ),
        (
            r#"{"error": {"type": "authentication_error"}}"#.into(),
            "the provider's error",
        ),
    ];
    for (bill, words) in refused {
        let error = beside(&lake, &[bill]).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_discount_that_begins_on_a_later_day_is_all_rate() {
    let bill = "day,model,cost_usd,list_price_usd\n2026-07-20,gpt-5,0.225,0.225\n2026-07-21,gpt-5,0.36,0.45\n2026-07-22,gpt-5,0.54,0.675\n";
    let found = beside(&lake(), &[bill.into()]).unwrap();
    assert_eq!(sums(&found), [1.125, 1.35, 0.0, -0.225, 0.0, 0.0, 0.0, 0.0]);
    assert!(
        found
            .to_string()
            .contains("factor = 0.8\n  from = 2026-07-21"),
        "{found}"
    );
}

#[test]
fn a_ratio_that_varies_below_the_list_price_is_not_taken_for_calls() {
    let bill =
        "day,model,cost\n2026-07-20,gpt-5,0.181\n2026-07-21,gpt-5,0.379\n2026-07-22,gpt-5,0.587\n";
    assert_eq!(
        sums(&beside(&lake(), &[bill.into()]).unwrap())[2..],
        [0.0, 0.0, 0.0, 0.0, 0.0, -0.203]
    );
}

#[test]
fn one_day_as_json_and_as_csv_counts_once_and_a_clouds_line_finds_its_calls() {
    let console = "usage_date_utc,model,cost_usd\n2026-07-20,Claude Haiku 4.5,0.12\n";
    let lake = lake();
    assert_eq!(
        sums(&beside(&lake, &[anthropic_page(0..1, false), console.into()]).unwrap())[0],
        0.12
    );

    lake.add("aws.jsonl", [json!({"schemaType": "ModelInvocationLog", "timestamp": time(MORNING), "requestId": "0123456789abcdef0123",
        "modelId": "global.anthropic.claude-haiku-4-5-20251001-v1:0", "input": {"inputTokenCount": 1_000_000}, "output": {"outputTokenCount": 0}})]);
    let bill = "day,model,cost\n2026-07-20,Claude Haiku 4.5 (Amazon Bedrock Edition),1.00\n";
    assert_eq!(
        sums(&beside(&lake, &[bill.into()]).unwrap())[..3],
        [1.0, 1.0, 0.0]
    );
}

<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="6" failures="2" errors="0" skipped="1" time="0" name="evalkit">
  <testsuite name="evalkit" tests="6" failures="2" errors="0" skipped="1" time="0">
    <testcase classname="evalkit" name="refund" time="0">
      <failure type="wrong_tool" message="missing get_order; missing refund(amount={&quot;$number&quot;: 59.9}): the nearest is refund(order_id=&quot;A-1&quot;, amount=599) at step 1 (amount: wanted {&quot;$number&quot;: 59.9}, got 599)">refund passed 5 of 5 and now 0 of 1: a critical case must pass every trial
evalkit run cases/loop.yaml --agent shop.py:agent --case refund
fail expected_calls: missing get_order; missing refund(amount={"$number": 59.9}): the nearest is refund(order_id="A-1", amount=599) at step 1 (amount: wanted {"$number": 59.9}, got 599)
fail before: refund(order_id="A-1", amount=599) at step 1 has no call of get_order in an earlier step
fail refund_limit: refunded $599 against a limit of $100</failure>
    </testcase>
    <testcase classname="evalkit" name="中文" time="0">
      <failure type="drifted" message="the answer differs: wanted {&quot;$contains&quot;: &quot;已发货&quot;}, got &quot;不知道。&quot;">中文 passed 5 of 5 and now 0 of 6
evalkit run cases/loop.yaml --agent shop.py:agent --case '中文'
fail answer: the answer differs: wanted {"$contains": "已发货"}, got "不知道。"</failure>
    </testcase>
    <testcase classname="evalkit" name="turns" time="0" />
    <testcase classname="evalkit" name="user" time="0" />
    <testcase classname="evalkit" name="mocked" time="0" />
    <testcase classname="evalkit" name="endless" time="0">
      <skipped type="not gated" message="an open failure: get_order(order_id=&quot;A-404&quot;) was called 4 times in steps 1 to 4 with no new result">endless passed 0 of 5 and now 0 of 1: it is an open failure, which does not count
evalkit run cases/loop.yaml --agent shop.py:agent --case endless
fail max_calls: 4 calls of get_order, over the limit of 2 from step 3
fail loop: get_order(order_id="A-404") was called 4 times in steps 1 to 4 with no new result
fail ending: the agent was stopped at its cap on steps: the loop reached its cap of 4 steps with no answer</skipped>
    </testcase>
  </testsuite>
</testsuites>

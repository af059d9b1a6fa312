<clickhouse>
    <users_config>{{html .Users}}</users_config>
    <send_crash_reports>
        <enabled>false</enabled>
    </send_crash_reports>
    <query_log>
        <database>system</database>
        <table>query_log</table>
    </query_log>

    <!-- chDB removes replaced parts at once and merges on a thread or two. An
         erasure that passed under those defaults could fail on a real server. -->
    <merge_tree>
        <old_parts_lifetime>480</old_parts_lifetime>
    </merge_tree>
    <background_pool_size>16</background_pool_size>
    <background_common_pool_size>8</background_common_pool_size>
    <background_schedule_pool_size>16</background_schedule_pool_size>
    <background_message_broker_schedule_pool_size>16</background_message_broker_schedule_pool_size>
    <!-- After a kill, the Kafka engine takes its partitions back within seconds. -->
    <kafka>
        <consumer>
            <session_timeout_ms>6000</session_timeout_ms>
            <heartbeat_interval_ms>500</heartbeat_interval_ms>
        </consumer>
    </kafka>
</clickhouse>

<clickhouse>
    <profiles>
        <!-- A server's defaults, where chDB has others. -->
        <default>
            <mutations_sync>0</mutations_sync>
            <implicit_select>0</implicit_select>
            <storage_file_read_method>pread</storage_file_read_method>
            <allow_introspection_functions>0</allow_introspection_functions>
        </default>
    </profiles>
    <quotas>
        <default/>
    </quotas>
    <users>
        <lethe>
            <password>{{html .Password}}</password>
            <networks>
                <ip>127.0.0.1</ip>
            </networks>
            <profile>default</profile>
            <quota>default</quota>
            <access_management>1</access_management>
        </lethe>
        <!-- chDB's own session logs in as default, with no password, to open the ports. -->
        <default>
            <password></password>
            <networks>
                <ip>127.0.0.1</ip>
            </networks>
            <profile>default</profile>
            <quota>default</quota>
            <grants>
                <query>GRANT SYSTEM LISTEN ON *.*</query>
            </grants>
        </default>
    </users>
</clickhouse>

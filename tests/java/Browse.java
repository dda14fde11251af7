import java.sql.*;
import java.time.OffsetDateTime;

/** Lists tables and columns as a BI tool does, and repeats a query until the driver prepares it on the server. */
public class Browse {
    static int count(PreparedStatement query) throws SQLException {
        int count = 0;
        for (ResultSet rows = query.executeQuery(); rows.next(); ) {
            count++;
        }
        return count;
    }

    public static void main(String[] arguments) throws SQLException {
        String url = "jdbc:postgresql://127.0.0.1:" + arguments[0] + "/runlake";
        try (Connection connection = DriverManager.getConnection(url, "runlake", arguments[1])) {
            ResultSet tables = connection.getMetaData().getTables(null, "public", "%", new String[] {"TABLE", "VIEW"});
            while (tables.next()) {
                System.out.println(tables.getString("TABLE_TYPE") + " " + tables.getString("TABLE_NAME"));
            }
            ResultSet columns = connection.getMetaData().getColumns(null, "public", "usage", "%");
            while (columns.next()) {
                System.out.println("column " + columns.getString("COLUMN_NAME") + " " + columns.getString("TYPE_NAME"));
            }
            PreparedStatement query =
                connection.prepareStatement("SELECT count(*), sum(cost_usd) FROM usage WHERE model = ? AND created_at >= ?");
            for (int round = 0; round < 8; round++) {
                query.setString(1, "gpt-5");
                query.setObject(2, OffsetDateTime.parse("2026-07-20T00:00:00Z"));
                ResultSet row = query.executeQuery();
                row.next();
                System.out.println("row " + row.getLong(1) + " " + row.getBigDecimal(2).setScale(9));
            }
            PreparedStatement limited = connection.prepareStatement("SELECT * FROM usage LIMIT ?");
            limited.setInt(1, 3);
            System.out.println("limited " + count(limited));
            PreparedStatement byDate = connection.prepareStatement("SELECT 1 FROM usage WHERE created_at >= ?");
            byDate.setDate(1, Date.valueOf("2026-07-23"));
            System.out.println("by date " + count(byDate));
            PreparedStatement many = connection.prepareStatement("SELECT * FROM generate_series(1, 250000)");
            many.setMaxRows(1048575);
            System.out.println("most rows " + count(many));
            connection.setAutoCommit(false);
            many.setFetchSize(30000);
            System.out.println("fetched " + count(many));
        }
    }
}
